"""No prediction may depend on a held-out rating that it may not see."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from builders import QUICK_BAYES, config_of, crowded, frame_of, rows_of, small

from rlsvdpp.datasets.splits import Fold, Parts, cut_test
from rlsvdpp.runner.evaluation import evaluate, output_blocks
from rlsvdpp.runner.plans import make_plan
from rlsvdpp.runner.worker import Worker

EVERYTHING = {
    "bases": "svd,svdpp,bayes",
    "corrections": "q,trace,offset,shuffled",
    "bayes": QUICK_BAYES,
    "q": {"alpha": [0.01, 0.1]},
}


def with_other_ratings(ratings, pairs, seed):
    """Off the scale and between the levels, so that a leak into either would show."""
    changed = np.array([row[:2] in pairs for row in rows_of(ratings)])
    others = np.random.default_rng(seed).uniform(-5, 12, len(ratings))
    return replace(ratings, values=np.where(changed, others, ratings.values))


def predictions(ratings, config, folder, test=None):
    worker = Worker(Parts(ratings, test), folder)
    evaluation = evaluate(worker, make_plan(config, worker.parts, {}), {}, keep_outputs=True)
    return pd.DataFrame(next(output_blocks(worker, evaluation))).drop(columns="rating")


@pytest.mark.parametrize(("history", "seed"), [("train", 0), ("filled", 1)])
@pytest.mark.parametrize("kind", ["random", "kfold", "user-time", "global-time", "last", "files"])
def test_test_ratings_change_no_prediction(tmp_path, kind, history, seed):
    source = {"test": "given"} if kind == "files" else {}
    split = {"kind": kind, "folds": 2}
    config = config_of(split=split, data=source, history=history, seed=seed, **EVERYTHING)
    ratings = crowded(seed)
    parts = cut_test(ratings, config.split, Fold(seed))
    pairs = {row[:2] for row in rows_of(parts.held_out)}
    if kind == "files":
        before = predictions(parts.train, config, tmp_path / "a", parts.held_out)
        changed = with_other_ratings(parts.held_out, pairs, seed)
        after = predictions(parts.train, config, tmp_path / "b", changed)
    else:
        before = predictions(ratings, config, tmp_path / "a")
        after = predictions(with_other_ratings(ratings, pairs, seed), config, tmp_path / "b")
    assert len(before) == len(pairs)
    pd.testing.assert_frame_equal(before, after, check_exact=True)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["user-time", "global-time"])
def test_revealed_history_sees_earlier_seconds_only(tmp_path, kind, seed):
    config = config_of(split={"kind": kind}, history="revealed", seed=seed, **EVERYTHING)
    ratings = crowded(seed)
    held_out = rows_of(cut_test(ratings, config.split, Fold(seed)).held_out)
    before = predictions(ratings, config, tmp_path)
    seconds = np.floor(before.time)
    for second in sorted(set(seconds))[-3:]:
        pairs = {row[:2] for row in held_out if row[3] >= second}
        after = predictions(with_other_ratings(ratings, pairs, seed), config, tmp_path)
        blind = seconds <= second
        pd.testing.assert_frame_equal(before[blind], after[blind], check_exact=True)
        pd.testing.assert_frame_equal(before[["svdpp", "bayes"]], after[["svdpp", "bayes"]])
        assert blind.all() or (before["svdpp+q"] != after["svdpp+q"]).any()


@pytest.mark.parametrize("kind", ["random", "user-time", "global-time"])
def test_the_row_order_of_the_file_changes_nothing(cli, tmp_path, kind):
    frame = frame_of(small())
    frame = pd.concat([frame, frame[::7].assign(rating=2.0), frame[::9].assign(time=1.6e9)])
    orders = [frame, frame.sample(frac=1, random_state=0), frame.sort_values("rating")]
    written = []
    for number, rows in enumerate(orders):
        rows.to_csv("ratings.csv", index=False)
        settings = ["--set", f"split.kind={kind}", "--set", "corrections=q,trace,shuffled"]
        outputs = ["--predictions", "out.csv", "--work-dir", number]
        cli("evaluate", "--data", "ratings.csv", *settings, *outputs)
        written.append((tmp_path / "out.csv").read_text())
    assert written[0] == written[1] == written[2]
