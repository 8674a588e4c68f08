"""Lists: accuracy under each protocol, new users, and speed beside RecTools and LensKit.

python benchmarks/ranking.py DATA_DIR PART... [--toys FILE] [--rectools PYTHON] [--lenskit PYTHON]
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import fmean

import pandas as pd
from measuring import HERE, median_seconds, ratio, run_process, seconds, show
from shapes import write_shape

import rlsvdpp
from rlsvdpp.config import load_config
from rlsvdpp.datasets.sources import load_ratings
from rlsvdpp.datasets.splits import Fold, Parts
from rlsvdpp.runner.plans import make_plan
from rlsvdpp.runner.worker import Worker
from rlsvdpp.runtime.machine import core_count, limited_blas

LAST = {"split.kind": "last", "ranking.relevant": "all"}
PROTOCOLS = {
    "Last item": ("ml-1m", LAST),
    "Last item, file order": ("file order", LAST),
    "The same, with the query's time": ("file order", LAST | {"ranking.query_time": True}),
    "User-time": ("ml-1m", {"split.kind": "user-time"}),
    "Random": ("ml-1m", {"split.kind": "random"}),
    "Global-time": ("ml-1m", {"split.kind": "global-time"}),
    "Amazon Toys, last item": ("toys", LAST),
}
MODELS = ["popular", "svdpp", "ease", "sequence"]
_ONE_FIT = """
import sys, time, rlsvdpp
rlsvdpp.fit("demo-clicks", base="sequence")  # Compiles.
started = time.perf_counter()
model = rlsvdpp.fit(sys.argv[1], task="ranking", data_dir=sys.argv[2])
fitted, waits = time.perf_counter() - started, []
for user in range(1, 102):
    started = time.perf_counter()
    model.recommend(user)
    waits.append(time.perf_counter() - started)
print([fitted, sorted(waits)[50]])
"""


def _file_order() -> pd.DataFrame:
    """Each row's place in its second becomes milliseconds, as papers' stable sorts have it."""
    names, path = ["user", "item", "rating", "time"], options.data_dir / "ml-1m/ratings.dat"
    rows = pd.read_csv(path, sep=":", usecols=[0, 2, 4, 6], header=None).set_axis(names, axis=1)
    return rows.assign(time=rows.time + rows.groupby(["user", "time"]).cumcount() / 1000)


def _tested(source: str, settings: dict, seed: int) -> dict[str, tuple[float, float]]:
    """Each model's test NDCG@10 and fit time, as in `evaluate` but with no validation fit."""
    frame = _file_order() if source == "file order" else None
    name = {"toys": options.toys, "file order": "ml-1m"}.get(source, source)
    config = load_config(None, settings, {"data.source": name, "task": "ranking"})
    parts = Parts(load_ratings(config.data, options.data_dir, frame=frame).ratings)
    bases = [name for name in options.models if parts.ratings.is_rated or name != "svdpp"]
    config = load_config(None, settings, {"task": "ranking", "bases": bases, "corrections": []})
    worker, plan, found = Worker(parts, Path(), core_count()), make_plan(config, parts, {}), {}
    with limited_blas(1):
        task = worker.task(plan.config, Fold(seed), "test")
        for case in plan.cases(Fold(seed)):
            fitted = worker.fit(case, {}, task.split.train, cached=False)
            found[case.base.name] = -task.loss(fitted), fitted.seconds
    print(source, settings, seed, found, file=sys.stderr, flush=True)
    return found


def accuracy() -> None:
    rows = []
    for label, (source, settings) in PROTOCOLS.items():
        if (source != "toys" or options.toys) and label in (options.only or [label]):
            runs = [_tested(source, settings, seed) for seed in options.seeds]
            means = {name: f"{fmean(run[name][0] for run in runs):.4f}" for name in runs[0]}
            rows.append([label, *(means.get(name, "") for name in options.models)])
    show(f"Test NDCG@10, means of the seeds {options.seeds}", ["Protocol", *options.models], rows)


def new_users() -> None:
    """The same users' lists: from a model that had them, and through `history` from one without."""
    settings = {"task": "ranking", "split": {"kind": "user-time"}, "data_dir": options.data_dir}
    parts = rlsvdpp.split("ml-1m", **settings)
    train, test = pd.concat([parts["train"], parts["validation"]]), parts["test"]
    is_new, test = train.user.astype(int) % 5 == 0, test[test.user.astype(int) % 5 == 0]
    rows = []
    for name in options.models[1:]:
        had, had_not = (
            rlsvdpp.fit(each, base=name, task="ranking") for each in (train, train[~is_new])
        )
        lists = {
            "in": had.recommend(test.user.unique()),
            "new": had_not.recommend(history=train[is_new]),
        }
        scored = rlsvdpp.evaluate(train, test=test, task="ranking", bases="popular", outside=lists)
        _, known, new = scored["ndcg@10"]
        one = median_seconds(lambda model=had: model.recommend("1"), 21)
        rows.append(
            [name, f"{known:.4f}", f"{new:.4f}", f"{new / known - 1:+.1%}", f"{1000 * one:.1f} ms"]
        )
    show("New users on ML-1M", ["Model", "In training", "By history", "Change", "One list"], rows)


def _exported(folder: Path, kind: str) -> list[Path]:
    parts = rlsvdpp.split("ml-1m", task="ranking", split={"kind": kind}, data_dir=options.data_dir)
    pd.concat([parts["train"], parts["validation"]]).to_csv(folder / "train.csv", index=False)
    parts["test"].to_csv(folder / "test.csv", index=False)
    return [folder / name for name in ("train.csv", "test.csv", "lists.csv")]


def ease() -> None:
    """From rows in memory to NDCG@10. Ours also fits and scores a validation part."""
    with tempfile.TemporaryDirectory() as folder:
        files = _exported(Path(folder), "random")
        train, test = map(pd.read_csv, files[:2])

        def ours() -> float:
            return rlsvdpp.evaluate(train, test=test, task="ranking", bases="ease")["ndcg@10"][0]

        rows = [["rlsvdpp", f"{ours():.4f}", seconds(own := median_seconds(ours, 3)), ""]]
        peers = [
            ("rectools", options.rectools, 1),
            *(("lenskit", options.lenskit, n) for n in (1, 2)),
        ]
        for peer, python, jobs in peers:
            command = [HERE / "ranking_peers_run.py", f"{peer}-ease", *files, "--relevant", 4]
            found = run_process(python, *command, "--jobs", jobs).json
            times = [seconds(found["seconds"]), ratio(found["seconds"], own)]
            rows.append([f"{peer}, jobs {jobs}", f"{found['ndcg@10']:.4f}", *times])
    show("EASE on ML-1M, with its evaluation", ["Tool", "NDCG@10", "Time", "Ratio"], rows)


def sasrec() -> None:
    options.models = ["sequence"]
    ndcg, own = _tested("ml-1m", LAST, 0)["sequence"]
    with tempfile.TemporaryDirectory() as folder:
        command = [
            HERE / "ranking_peers_run.py",
            "rectools-sasrec",
            *_exported(Path(folder), "last"),
        ]
        peer = run_process(options.rectools, *command, "--seconds", 10 * own).json
    rows = [["sequence", f"{ndcg:.4f}", seconds(own)]]
    rows += [["RecTools' SASRec", f"{peer['ndcg@10']:.4f}", seconds(peer["fit_seconds"])]]
    show("ML-1M, last item", ["Model", "NDCG@10", "Training"], rows)


def scale() -> None:
    with tempfile.TemporaryDirectory() as folder:
        sources = {
            "ML-1M": "ml-1m",
            "Synthetic, 10 million": write_shape("many-items", Path(folder)),
        }
        runs = {
            k: run_process(sys.executable, "-c", _ONE_FIT, v, options.data_dir)
            for k, v in sources.items()
        }
    rows = [
        [
            name,
            seconds(run.json[0]),
            f"{run.megabytes / 1000:.2f} GB",
            f"{1000 * run.json[1]:.1f} ms",
        ]
        for name, run in runs.items()
    ]
    show("sequence, from file to model", ["Data", "Time", "Peak memory", "One list"], rows)


PARTS = {part.__name__: part for part in (accuracy, new_users, ease, sasrec, scale)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data_dir", type=Path)
parser.add_argument("parts", nargs="+", choices=PARTS)
parser.add_argument("--toys", help="Amazon Toys and Games, 5-core, as user, item and time")
parser.add_argument("--rectools", help="a Python that has RecTools")
parser.add_argument("--lenskit", help="a Python that has LensKit")
parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
parser.add_argument("--models", nargs="+", default=MODELS)
parser.add_argument("--only", nargs="+", choices=PROTOCOLS)
options = parser.parse_args()
for name in options.parts:
    PARTS[name]()
