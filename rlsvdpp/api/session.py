"""Where and how a command runs: all that is not part of its config."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlsvdpp.config import Config
from rlsvdpp.config.loading import find_config
from rlsvdpp.report.output import Report
from rlsvdpp.runner.runs import record_run
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import user_path
from rlsvdpp.runtime.plugins import load_plugins
from rlsvdpp.runtime.progress import Progress, silent

PathName = str | os.PathLike[str]
SESSION_OPTIONS = ("data_dir", "work_dir", "jobs", "plugins", "name", "plot")
SOURCE = "data.source"


@dataclass(frozen=True)
class Session:
    data_dir: Path
    work_dir: Path | None
    """None keeps nothing: no fit, and no run folder."""
    cache_dir: Path
    """The work folder, or else one that lasts as long as the session."""
    jobs: int | None
    plugins: Mapping[str, Any]
    name: str | None
    plot: bool
    progress: Progress
    inputs: tuple[Path, ...]
    """The config's and plug-ins' files, which no output may replace."""
    given: Mapping[str, tuple[str | None, Any]] = field(default_factory=dict)
    """From Python, by `data.source`: a name for it, and a DataFrame in place of its file."""
    test_frame: Any = None

    def frame(self, source: str) -> Any:
        return self.given.get(source, (None, None))[1]

    def record(self, command: str, config: Config, report: Report) -> Path | None:
        """The run's new folder, for its further files. Unless named, it is named after its data."""
        if self.work_dir is None:
            return None
        data = report.details.get("data") or "run"
        listed = data if isinstance(data, list) else [data]
        name = self.name or "+".join(d["name"] if isinstance(d, dict) else d for d in listed)
        return record_run(self.work_dir, command, name, config, report.document)


def usual_work_dir() -> str:
    return os.getenv("RLSVDPP_WORK_DIR", "runs")


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


@contextmanager
def open_session(
    *,
    data_dir: PathName | None = None,
    work_dir: PathName | None = None,
    jobs: int | None = None,
    plugins: Any = None,
    name: str | None = None,
    plot: bool = False,
    progress: Progress = silent,
    config_name: PathName | None = None,
) -> Iterator[Session]:
    if jobs is not None and not (isinstance(jobs, int) and jobs >= 1):
        raise InputError(f"jobs must be a whole number of at least 1, not {jobs!r}.")
    if work_dir is None and (plot or name):
        work_dir = usual_work_dir()
    downloads = user_path(data_dir or os.getenv("RLSVDPP_DATA_DIR", "data"))
    kept = None if work_dir is None else user_path(work_dir)
    inputs = [user_path(each) for each in as_list(plugins) if isinstance(each, str | os.PathLike)]
    inputs += [] if config_name is None else [find_config(config_name)]
    loaded, name = load_plugins(as_list(plugins)), str(name) if name else None
    with nullcontext(kept) if kept else tempfile.TemporaryDirectory(prefix="rlsvdpp-") as cache:
        yield Session(downloads, kept, Path(cache), jobs, loaded, name, plot, progress, (*inputs,))
