"""The steps with which every rating command starts and ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlsvdpp.cli.options import build_config
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import require_file_name
from rlsvdpp.runtime.progress import Progress, notes

if TYPE_CHECKING:
    from rlsvdpp.config import Config
    from rlsvdpp.config.data import DataConfig
    from rlsvdpp.datasets.sources import Dataset
    from rlsvdpp.experiments.workbench import Workbench
    from rlsvdpp.report.output import Report


def rating_config(
    name: str | None,
    assignments: list[str] | None,
    data: str | None,
    options: dict[str, Any],
    one_correction: bool = False,
) -> "Config":
    """With neither a config nor data, the demo runs."""
    from msgspec import structs

    options = {"data.source": data, **options}
    config = build_config(name, assignments, options)
    if name is None and config.data.source == "demo":
        config = build_config("demo.yaml", assignments, options)
    if one_correction:
        config = structs.replace(config, corrections=(config.main_correction() or "q",))
    if (options.get("q.alpha") or options.get("q.gamma")) and "corrections" not in dict(
        config.grid
    ):
        if config.corrections is None:  # Asked for, so never dropped for lack of times.
            return structs.replace(config, corrections=("q",))
        if not {"q", "shuffled"} & set(config.corrections):
            notes.info("--alpha and --gamma have no effect, since the correction q does not run.")
    return config


def open_data(
    data: "DataConfig", data_dir: Path, work_dir: Path, jobs: int | None, progress: Progress
) -> tuple["Dataset", "Workbench"]:
    from rlsvdpp.datasets.sources import load_ratings

    dataset = load_ratings(data, data_dir, progress)
    from rlsvdpp.experiments.workbench import Workbench

    return dataset, Workbench.open(dataset, work_dir, jobs, progress)


def require_writable(
    path: Path | None, config_name: str | None, config: "Config", data_dir: Path
) -> None:
    """Refuse a bad output path before the work, not after it."""
    from rlsvdpp.config.loading import find_config

    if path is None:
        return
    require_file_name(path)
    if config_name and path.is_file() and path.samefile(find_config(config_name)):
        raise InputError(f"{path} is the config; writing to it would destroy it.")
    sources = [Path(name) for name in (config.data.source, config.data.test) if name]
    for source in [*sources, *data_dir.glob("ml-*/*")]:
        if path.exists() and source.exists() and path.samefile(source):
            raise InputError(f"{path} belongs to the ratings; writing to it would destroy them.")


@contextmanager
def reporting(
    command: str,
    config: "Config",
    dataset: "Dataset",
    report: "Report",
    work_dir: Path,
    output_format: str,
    **details: Any,
) -> Iterator[Path]:
    """Yields the run's folder, then prints: a closed pipe must not cost the files."""
    from rlsvdpp.experiments.runs import describe, record_run
    from rlsvdpp.report.output import print_report

    report = replace(report, details={"data": describe(dataset), **details, **report.details})
    yield record_run(work_dir, command, config, {"results": report.results, **report.details})
    print_report(report, output_format)
