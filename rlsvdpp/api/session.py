"""Where and how a command runs: all that is not part of its config."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlsvdpp.config import Config
from rlsvdpp.config.loading import find_config
from rlsvdpp.report.output import Report
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import user_path
from rlsvdpp.runtime.plugins import load_plugins
from rlsvdpp.runtime.progress import Progress, silent

PathName = str | os.PathLike[str]


@dataclass(frozen=True)
class Session:
    data_dir: Path
    work_dir: Path | None = None
    """None keeps nothing: no fit, and no run folder."""
    jobs: int | None = None
    plugins: Mapping[str, Any] = field(default_factory=dict)
    name: str | None = None
    plot: bool = False
    progress: Progress = silent
    inputs: tuple[Path, ...] = ()
    """The config's and plug-ins' files, which no output may replace."""

    def record(self, command: str, config: Config, report: Report) -> Path | None:
        """The run's new folder, for its further files. Unless named, it is named after its data."""
        from rlsvdpp.runner.runs import record_run

        if self.work_dir is None:
            return None
        data = report.details.get("data")
        name = self.name or (data.get("name") if isinstance(data, dict) else data)
        outcome = {"results": report.results, **report.details}
        return record_run(self.work_dir, command, str(name or "run"), config, outcome)


def usual_work_dir() -> str:
    return os.getenv("RLSVDPP_WORK_DIR", "runs")


@contextmanager
def open_session(
    *,
    data_dir: PathName | None = None,
    work_dir: PathName | None = None,
    jobs: int | None = None,
    plugins: Iterable[Any] = (),
    name: str | None = None,
    plot: bool = False,
    progress: Progress = silent,
    config_name: PathName | None = None,
) -> Iterator[Session]:
    if jobs is not None and not (isinstance(jobs, int) and jobs >= 1):
        raise InputError(f"jobs must be a whole number of at least 1, not {jobs!r}.")
    if work_dir is None and (plot or name):
        work_dir = usual_work_dir()
    plugins = plugins if isinstance(plugins, list | tuple) else [plugins]
    inputs = [user_path(each) for each in plugins if isinstance(each, str | os.PathLike)]
    inputs += [] if config_name is None else [find_config(os.fspath(config_name))]
    yield Session(
        user_path(data_dir or os.getenv("RLSVDPP_DATA_DIR", "data")),
        None if work_dir is None else user_path(work_dir),
        jobs,
        load_plugins(plugins),
        name,
        plot,
        progress,
        tuple(inputs),
    )


def runs_report(work_dir: Path, names: Sequence[str]) -> Report:
    """Every run, or a comparison of the named ones."""
    from rlsvdpp.report.runs import comparison_report, list_report
    from rlsvdpp.runner.runs import find_run, list_runs

    if not names:
        return list_report(list_runs(work_dir))
    return comparison_report([find_run(work_dir, name) for name in dict.fromkeys(names)])
