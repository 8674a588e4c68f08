"""`evaluate`, `sweep`, `train` and `split`: from a config to a report and its files."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from rlsvdpp.api.session import Session
from rlsvdpp.config import Config, config_yaml, with_overrides
from rlsvdpp.config.data import DataConfig
from rlsvdpp.datasets.sources import Dataset, load_ratings
from rlsvdpp.datasets.splits import Parts, cut_validation, folds_of
from rlsvdpp.evaluation.outside import read_outside
from rlsvdpp.evaluation.task import Block
from rlsvdpp.report.columns import csv_text
from rlsvdpp.report.evaluation import evaluation_report
from rlsvdpp.report.output import Report, Table
from rlsvdpp.report.rows import describe
from rlsvdpp.report.wording import file_stem, protocol
from rlsvdpp.runner import evaluation
from rlsvdpp.runner.plans import check_models, make_plan, task_of
from rlsvdpp.runner.worker import Worker
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import atomic_write, require_writable, write_text
from rlsvdpp.runtime.machine import core_count
from rlsvdpp.runtime.progress import notes
from rlsvdpp.runtime.text import encodable

SOURCE = "data.source"


class Sources:
    """Opens a run's data sets. DataFrames stand in for files, by the names that the config has."""

    def __init__(self, frames: Mapping[str, Any] | None = None, test_frame: Any = None) -> None:
        self.frames, self._test_frame = frames or {}, test_frame

    def load(self, data: DataConfig, session: Session) -> Dataset:
        name, frame = self.frames.get(data.source, (None, None))
        dataset = load_ratings(data, session.data_dir, session.progress, frame, self._test_frame)
        return replace(dataset, name=encodable(name or dataset.name))


def worker_for(dataset: Dataset, session: Session, cache: Path) -> Worker:
    parts = Parts(dataset.ratings, dataset.test, dataset.time_advice)
    return Worker(parts, cache, session.jobs or core_count(), session.progress)


@contextmanager
def cache_folder(session: Session) -> Iterator[Path]:
    if session.work_dir is not None:
        yield session.work_dir
        return
    with tempfile.TemporaryDirectory(prefix="rlsvdpp-") as scratch:
        yield Path(scratch)


def inputs_of(config: Config, session: Session) -> list[Path]:
    names = [config.data.source, config.data.test, config.data.titles]
    names += dict(config.grid).get(SOURCE, ())
    files = [Path(name) for name in names if name and Path(name).is_absolute()]
    return [*files, *session.inputs, *session.data_dir.glob("ml-*")]


def require_safe(path: Path, config: Config, session: Session, others: Iterable[Any] = ()) -> None:
    """Refuse a bad output path before the work, not after it."""
    files = [each for each in others if isinstance(each, Path)]
    require_writable(path, inputs_of(config, session) + files)


def write_blocks(path: Path, blocks: Iterable[Block]) -> None:
    from gzip import compress

    pieces = map(str.encode, csv_text(blocks))
    with atomic_write(path) as stream:
        stream.writelines(map(compress, pieces) if path.suffix == ".gz" else pieces)


def evaluate(
    config: Config,
    session: Session,
    sources: Sources,
    outside: Mapping[str, Any],
    predictions: Path | bool = False,
) -> tuple[Report, list[Block]]:
    """With `predictions=True`, the blocks hold what a path would get."""
    grid, configs = dict(config.grid), [config]
    if grid.keys() == {SOURCE}:
        configs = [with_overrides(config, {SOURCE: source}) for source in grid[SOURCE]]
    if len(configs) > 1 and (outside or predictions or config.data.test):
        raise InputError("--outside, --predictions and a test file each go with one data set.")
    if isinstance(predictions, Path):
        require_safe(predictions, config, session, outside.values())
    check_models(config, session.plugins)
    evaluated: list[tuple[dict[str, Any], evaluation.Evaluation]] = []
    figures, blocks = [], list[Block]()
    with cache_folder(session) as cache:
        for each in configs:
            dataset = sources.load(each.data, session)
            if dataset.name in [data["name"] for data, _ in evaluated]:
                dataset = replace(dataset, name=encodable(each.data.source))
            worker = worker_for(dataset, session, cache)
            plan = make_plan(each, worker.parts, session.plugins)
            plan.note_idle_keys()
            if evaluated and plan.metric != evaluated[0][1].plan.metric:
                raise InputError("Only some of the data sets have ratings. Set task=ranking.")
            theirs = {k: read_outside(k, v, str(plan.config.task)) for k, v in outside.items()}
            done = evaluation.evaluate(worker, plan, theirs, keep_outputs=bool(predictions))
            evaluated.append((describe(dataset), done))
            if isinstance(predictions, Path):
                write_blocks(predictions, evaluation.output_blocks(worker, done))
            elif predictions:
                blocks += evaluation.output_blocks(worker, done)
            if session.plot:
                figures.append(_figures(worker, done, dataset.name))
    report = evaluation_report(evaluated)
    name = session.name or "+".join(data["name"] for data, _ in evaluated)
    kept = config if len(configs) > 1 else plan.config
    folder = replace(session, name=name).record("evaluate", kept, report)
    if isinstance(predictions, Path):
        notes.info("Predictions: %s", predictions)
    for number, draw in enumerate(figures, 1):
        assert folder is not None
        draw(folder / f"data-{number}" if len(figures) > 1 else folder)
    return report, blocks


def _figures(worker: Worker, done: evaluation.Evaluation, data_name: str) -> Any:
    """A function that draws into a folder, and holds no more of the data than it needs."""
    from rlsvdpp.report.qtable_figures import draw_learned, has_figures
    from rlsvdpp.report.result_figures import draw_standings
    from rlsvdpp.runner.training import Candidate, fit_candidate

    plan, metric = done.plan, done.plan.metric
    models = [
        fit_candidate(worker, Candidate(case, chosen, spec, None), cached=True)
        for case, chosen in done.selections[: len(plan.bases)]
        for spec in filter(has_figures, case.corrections)
    ]

    def draw(folder: Path) -> None:
        stem, title = metric.name.partition("@")[0], f"{data_name}: {protocol(plan)}"
        draw_standings(done.standings, metric, title, folder / f"{stem}.png")
        for model in models:
            draw_learned(model, data_name, folder)

    return draw


def sweep(config: Config, session: Session, sources: Sources, scheduler: str | None) -> Report:
    from rlsvdpp.report.sweeps import sweep_report
    from rlsvdpp.runner import sweeps

    if any(key.startswith("bandit.") for key, _ in config.grid):
        from rlsvdpp.api.bandits import sweep_bandits

        if scheduler is not None:
            raise InputError(
                "A sweep over bandit keys runs on this machine: leave out --scheduler."
            )
        return sweep_bandits(
            config, session, sources.frames.get(config.data.source, (None, None))[1]
        )
    check_models(config, session.plugins)
    datasets = []
    with cache_folder(session) as cache:

        def open_worker(data: DataConfig) -> Worker:
            datasets.append(describe(dataset := sources.load(data, session)))
            return worker_for(dataset, session, cache)

        done = sweeps.sweep(open_worker, config, session.plugins, scheduler)
    report = sweep_report(done, datasets)
    if folder := session.record("sweep", config, report):
        winners = [row for row in done.rows if row.splits_won][: sweeps.MOST_CONFIGS]
        names = [f"selected-{row.name.base}-{row.name.correction}" for row in winners]
        for position, (name, row) in enumerate(zip(names, winners, strict=True)):
            number = f"-{names[: position + 1].count(name)}" if names.count(name) > 1 else ""
            path = folder / f"{file_stem(name)}{number}.yaml"
            write_text(path, config_yaml(sweeps.config_of(row)))
            notes.info("Selected config: %s", path)
        if session.plot:
            from rlsvdpp.report.result_figures import draw_sweep

            draw_sweep(done, report, folder)
    return report


def split(
    config: Config, session: Session, sources: Sources, out: Path | None
) -> tuple[Report, dict[str, Block]]:
    """The parts by their paths within `out`. Without `out`, their columns are returned."""
    if config.grid:
        raise InputError("This config has a grid, which only sweep runs.")
    folds = folds_of(config.split, config.seed)
    folders = [f"seed-{f.seed}-fold-{f.index}/" * (len(folds) > 1) for f in folds]
    names = ("train", "validation", "test")
    for path in [out / f"{folder}{name}.csv" for folder in folders for name in names if out]:
        require_safe(path, config, session)
    dataset = sources.load(config.data, session)
    worker = worker_for(dataset, session, Path())
    config = structs.replace(config, task=task_of(config, worker.parts))
    rows, blocks = list[dict[str, Any]](), dict[str, Block]()
    for fold, folder in zip(folds, folders, strict=True):
        outer = worker.split(config, fold, "test")
        inner = cut_validation(outer.train, worker.inner_split(config), fold.seed)
        for name, part in zip(names, (inner.train, inner.held_out, outer.held_out), strict=True):
            keys = ["user", "item"] + ["rating"] * dataset.ratings.is_rated
            columns = part.columns()
            block = {key: columns[key] for key in keys + ["time"] * (part.times is not None)}
            if out is None:
                blocks[folder + name] = block
            else:
                write_blocks(out / f"{folder}{name}.csv", [block])
            rows.append(
                {
                    "file": f"{folder}{name}.csv",
                    "rows": len(part),
                    "users": part.n_users,
                    "items": part.n_items,
                }
            )
    cells = [[row["file"], *(f"{row[k]:,}" for k in ("rows", "users", "items"))] for row in rows]
    note = "Tune on train and validation, then fit on both, as evaluate does, and predict test."
    table = Table(
        f"{dataset.name}: {config.task} task", ["File", "Rows", "Users", "Items"], cells, 1, [note]
    )
    return Report(rows, [table], {"data": describe(dataset)}), blocks
