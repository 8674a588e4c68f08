"""Side by side with Surprise, Cornac and myFM."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import (
    HERE,
    Run,
    median_run,
    median_seconds,
    ratio,
    run_command,
    run_process,
    seconds,
    show,
)

import rlsvdpp
from rlsvdpp.config import Config, load_config
from rlsvdpp.config.registry import built_in_class
from rlsvdpp.datasets.sources import load_ratings
from rlsvdpp.datasets.splits import Fold, Parts, Split
from rlsvdpp.models.contract import Context

HEADINGS = ["Job", "Peer", "Peer's time", "rlsvdpp", "Ratio"]
_QUICK_BAYES = "{n_sweeps: 20, n_factors: 30, n_neighbours: 0}"


def split_for(config: Config, data_dir: Path) -> Split:
    dataset = load_ratings(config.data, data_dir)
    return Parts(dataset.ratings, dataset.test).cut(config.split, Fold(config.seed))


def run_on_rows(peer_python: Path, script: str, split: Split, *arguments: int) -> Run:
    """A peer's script, on the very rows that rlsvdpp gets."""
    columns = {"train_values": split.train.values, "test_values": split.held_out.values}
    for part, pairs in {"train": split.train, "test": split.queries}.items():
        columns |= {f"{part}_{key}": getattr(pairs, key) for key in ("users", "items", "times")}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "rows.npz"), **columns)
        return run_process(peer_python, HERE / script, Path(folder, "rows.npz"), *arguments)


def fit_seconds(split: Split, base: str, repeats: int = 5) -> float:
    estimator = built_in_class(base)()
    return median_seconds(lambda: estimator.fit(split.train, Context()), repeats)


def against_surprise(name: str, data_dir: Path, peer_python: Path | None) -> None:
    file, separator = {"ml-1m": ("ratings.dat", "::"), "ml-100k": ("u.data", "\t")}[name]
    config = load_config("ml1m.yaml", {"data.source": name})
    split = split_for(config, data_dir)
    script = run_process(
        sys.executable, HERE / "plain_surprise.py", data_dir / name / file, separator
    )
    stock = script.json
    model = rlsvdpp.fit(name, base="svdpp", all_data=False, data_dir=data_dir)
    pairs = pd.DataFrame(split.held_out.columns())[["user", "item"]]
    evaluate = ["evaluate", "--config", "ml1m.yaml", "--data", name, "--data-dir", data_dir]
    whole = median_run(lambda: run_command(*evaluate))
    with tempfile.TemporaryDirectory() as folder:
        step = [*evaluate, "--alpha", 3e-4, "--gamma", 0.5, "--format", "csv"]
        loop = median_run(lambda: run_command(*step, work_dir=Path(folder)))
    svd = fit_seconds(split, "svd")
    jobs = [
        ("SVD++ fit", "Surprise", stock["svdpp_fit"], fit_seconds(split, "svdpp")),
        ("SVD fit", "Surprise", stock["svd_fit"], svd),
    ]
    if peer_python:
        cornac = run_on_rows(peer_python, "cornac_run.py", split).json
        jobs += [("SVD fit", "Cornac MF, seeded", cornac["one_thread"], svd)]
        jobs += [("SVD fit", "Cornac MF, all cores", cornac["all_cores"], svd)]
    jobs += [
        (
            "Read and split",
            "Surprise",
            stock["load"],
            median_seconds(lambda: split_for(config, data_dir)),
        ),
        (
            "SVD++ test predictions",
            "Surprise",
            stock["svdpp_test"],
            median_seconds(lambda: model.predict(pairs)),
        ),
        ("evaluate, no stored model", "Surprise script", script.seconds, whole.seconds),
        ("evaluate, fits stored", "Surprise script", script.seconds, loop.seconds),
    ]
    if name == "ml-1m":
        tuned = ["--set", "bases=svdpp", "--set", "svdpp.tune=true"]
        seconds_tuned = run_command(*evaluate, *tuned).seconds
        jobs += [("evaluate, SVD++ tuned", "One SVD++ fit", stock["svdpp_fit"], seconds_tuned)]
    rows = [
        [job, peer, seconds(theirs), seconds(ours), ratio(theirs, ours)]
        for job, peer, theirs, ours in jobs
    ]
    memory = [f"{run.megabytes:.0f} MB" for run in (script, whole)]
    rows.append(
        [
            "evaluate, peak memory",
            "Surprise script",
            *memory,
            ratio(script.megabytes, whole.megabytes),
        ]
    )
    show(f"{name} beside its peers", HEADINGS, rows, text=2)


def against_myfm(data_dir: Path, peer: Run) -> None:
    """`peer` is myFM's run on the rows of ml1m.yaml. It uses one core, so we get one too.

    Our times are those of whole processes, and include a second fit, for validation.
    """
    command = ["evaluate", "--data", "ml-1m", "--data-dir", data_dir, "--format", "json"]
    command += ["--set", "bases=bayes", "--set", "corrections=[]", "--jobs", "1"]
    run = partial(run_command, *command, OPENBLAS_NUM_THREADS="1")
    quick = median_run(lambda: run("--set", f"bayes={_QUICK_BAYES}"), 3)
    default, theirs = run(), peer.json["seconds"]
    rows = [
        [label, f"{rmse:.4f}", seconds(time), ratio(theirs, time), f"{done.megabytes:.0f} MB"]
        for label, rmse, time, done in [
            ("myFM, rank 32, 200 sweeps", peer.json["rmse"], theirs, peer),
            (f"bayes: {_QUICK_BAYES}", quick.json["results"][0]["rmse"], quick.seconds, quick),
            ("bayes, defaults", default.json["results"][0]["rmse"], default.seconds, default),
        ]
    ]
    show("ml-1m beside myFM", ["Model", "Test RMSE", "Time", "Ratio", "Peak memory"], rows)
