"""`evaluate`, `sweep` and `split`: from a config to a report and its files."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from gzip import compress
from pathlib import Path
from typing import Any

from msgspec import structs

from rlsvdpp.api.session import SOURCE, Session
from rlsvdpp.config import Config, config_yaml
from rlsvdpp.config.data import DataConfig
from rlsvdpp.config.loading import grid_variants
from rlsvdpp.datasets.sources import Dataset, load_ratings
from rlsvdpp.datasets.splits import Parts, cut_validation, folds_of
from rlsvdpp.evaluation.outside import read_outside
from rlsvdpp.evaluation.task import Block
from rlsvdpp.report.columns import csv_text
from rlsvdpp.report.evaluation import Evaluated, evaluation_report
from rlsvdpp.report.output import Report, Table
from rlsvdpp.report.rows import describe
from rlsvdpp.report.wording import file_stem
from rlsvdpp.runner import evaluation
from rlsvdpp.runner.plans import check_models, make_plan, task_of
from rlsvdpp.runner.worker import Worker
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import atomic_write, require_writable, write_text
from rlsvdpp.runtime.machine import core_count
from rlsvdpp.runtime.progress import notes
from rlsvdpp.runtime.text import encodable

_MOST_CONFIGS = 200
"""Of a sweep's selected rows, this many get a config file."""
_PARTS = ("train", "validation", "test")


def open_data(data: DataConfig, session: Session) -> tuple[Dataset, Worker]:
    name, frame = session.given.get(data.source, (None, None))
    dataset = load_ratings(data, session.data_dir, session.progress, frame, session.test_frame)
    parts = Parts(dataset.ratings, dataset.test, dataset.time_advice)
    worker = Worker(parts, session.cache_dir, session.jobs or core_count(), session.progress)
    return replace(dataset, name=encodable(name or dataset.name)), worker


def inputs_of(config: Config, session: Session) -> list[Path]:
    names = [config.data.source, config.data.test, config.data.titles]
    names += dict(config.grid).get(SOURCE, ())
    files = [Path(name) for name in names if name and Path(name).is_absolute()]
    return [*files, *session.inputs, *session.data_dir.glob("ml-*")]


def write_blocks(path: Path, blocks: Iterable[Block]) -> None:
    pieces = map(str.encode, csv_text(blocks))
    with atomic_write(path) as stream:
        stream.writelines(map(compress, pieces) if path.suffix == ".gz" else pieces)


def evaluate(
    config: Config, session: Session, outside: Mapping[str, Any], predictions: Path | bool = False
) -> tuple[Report, list[Block]]:
    """With `predictions=True`, the blocks hold what a path would get."""
    configs = grid_variants(config) if dict(config.grid).keys() == {SOURCE} else [config]
    if len(configs) > 1 and (outside or predictions or config.data.test):
        raise InputError("--outside, --predictions and a test file each go with one data set.")
    if isinstance(predictions, Path):
        files = [each for each in outside.values() if isinstance(each, Path)]
        require_writable(predictions, inputs_of(config, session) + files)
    check_models(config, session.plugins)
    evaluated, drawings, blocks = list[Evaluated](), [], list[Block]()
    for each in configs:
        dataset, worker = open_data(each.data, session)
        if dataset.name in [data["name"] for data, _ in evaluated]:
            dataset = replace(dataset, name=encodable(each.data.source))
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
            from rlsvdpp.report.result_figures import evaluation_figures

            drawings.append(evaluation_figures(worker, done, dataset.name))
    report = evaluation_report(evaluated)
    if folder := session.record("evaluate", config if len(configs) > 1 else plan.config, report):
        for number, draw in enumerate(drawings, 1):
            draw(folder / f"data-{number}" if len(drawings) > 1 else folder)
    if isinstance(predictions, Path):
        notes.info("Predictions: %s", predictions)
    return report, blocks


def sweep(config: Config, session: Session, scheduler: str | None) -> Report:
    from rlsvdpp.report.sweeps import sweep_report
    from rlsvdpp.runner import sweeps

    if any(key.startswith("bandit.") for key, _ in config.grid):
        from rlsvdpp.api.bandits import sweep_bandits

        if scheduler is not None:
            raise InputError("A bandit sweep runs on this machine: leave out --scheduler.")
        return sweep_bandits(config, session)
    datasets = []

    def open_worker(data: DataConfig) -> Worker:
        dataset, worker = open_data(data, session)
        datasets.append(describe(dataset))
        return worker

    done = sweeps.sweep(open_worker, config, session.plugins, scheduler)
    report = sweep_report(done, datasets)
    if folder := session.record("sweep", config, report):
        winners = [row for row in done.rows if row.splits_won][:_MOST_CONFIGS]
        stems = [file_stem(f"selected-{row.name.base}-{row.name.correction}") for row in winners]
        numbers = Counter[str]()
        for stem, row in zip(stems, winners, strict=True):
            numbers[stem] += 1
            path = folder / f"{stem}{f'-{numbers[stem]}' * (stems.count(stem) > 1)}.yaml"
            write_text(path, config_yaml(sweeps.config_of(row)))
            notes.info("Selected config: %s", path)
        if session.plot:
            from rlsvdpp.report.result_figures import draw_sweep

            draw_sweep(done, report, folder)
    return report


def split(config: Config, session: Session, out: Path | None) -> tuple[Report, dict[str, Block]]:
    """The parts by their paths within `out`. Without `out`, their columns are returned."""
    if config.grid:
        raise InputError("This config has a grid, which only sweep runs.")
    folds = folds_of(config.split, config.seed)
    folders = [f"seed-{f.seed}-fold-{f.index}/" * (len(folds) > 1) for f in folds]
    for path in [out / f"{folder}{name}.csv" for folder in folders for name in _PARTS if out]:
        require_writable(path, inputs_of(config, session))
    dataset, worker = open_data(config.data, session)
    config = structs.replace(config, task=task_of(config, worker.parts))
    rows, blocks = list[dict[str, Any]](), dict[str, Block]()
    for fold, folder in zip(folds, folders, strict=True):
        outer = worker.split(config, fold, "test")
        inner = cut_validation(outer.train, worker.inner_split(config), fold.seed)
        for name, part in zip(_PARTS, (inner.train, inner.held_out, outer.held_out), strict=True):
            keys = ["user", "item"] + ["rating"] * dataset.ratings.is_rated
            columns, file = part.columns(), f"{folder}{name}.csv"
            block = {key: columns[key] for key in keys + ["time"] * (part.times is not None)}
            if out is None:
                blocks[folder + name] = block
            else:
                write_blocks(out / file, [block])
            sizes = {"rows": len(part), "users": part.n_users, "items": part.n_items}
            rows.append({"file": file, **sizes})
    cells = [[row["file"], *(f"{row[key]:,}" for key in sizes)] for row in rows]
    note = "Tune on train and validation, then fit on both, as evaluate does, and predict test."
    title, headings = f"{dataset.name}: {config.task} task", [*map(str.capitalize, rows[0])]
    return Report(
        rows, [Table(title, headings, cells, 1, [note])], {"data": describe(dataset)}
    ), blocks
