"""Searches, training contests and rating scales."""

import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from builders import QUICK_BAYES, frame_of, results_of, small, untimed, write_csv

import rlsvdpp

RANGES = {"n_factors": [2, 6], "n_epochs": {"low": 1, "high": 40}}
RANGES |= {"reg_all": {"low": 0.005, "high": 0.5, "log": True}}
TUNED = {"bases": "svdpp", "corrections": "q", "svdpp": RANGES, "tune": {"trials": 10}}


class Level(rlsvdpp.Estimator):
    value: float = 0.0

    def fit(self, train, context):
        return lambda pairs: self.value


def test_a_range_finds_a_planted_optimum_and_an_edge_is_reported():
    frame = frame_of(small(n_users=300))

    def tuned(low, high):
        models = {"level": {"kind": Level, "value": {"low": low, "high": high}}}
        return rlsvdpp.evaluate(frame, bases="level", corrections=[], models=models)

    inside, outside = tuned(1, 5), tuned(1, 2)
    assert inside.params[0]["value"] == pytest.approx(frame.rating.mean(), abs=0.1)
    assert not any("edge" in note for note in inside.attrs["notes"])
    assert any("took the largest value" in note for note in outside.attrs["notes"])


def test_a_list_takes_the_best_single_run_on_validation():
    def rows(factors):
        found = rlsvdpp.evaluate(frame_of(small()), bases="svd", svd={"n_factors": factors})
        return untimed(found.to_dict("records"))[0]

    assert rows([90, 3, 30]) | {"alpha": 0, "gamma": 0} == min(
        map(rows, (90, 3, 30)), key=lambda row: row["validation_rmse"]
    ) | {"alpha": 0, "gamma": 0}


def test_a_search_is_seeded_resumable_and_the_same_on_any_cores(tmp_path):
    frame = frame_of(small())
    one = rlsvdpp.evaluate(frame, jobs=1, work_dir=tmp_path, **TUNED)
    scores = sorted(tmp_path.glob("scores/*"))
    for path in scores[::2]:
        path.unlink()
    kept = {path: path.stat().st_mtime_ns for path in scores[1::2]}
    again = rlsvdpp.evaluate(frame, jobs=3, work_dir=tmp_path, **TUNED)
    assert (again.params.tolist(), again.rmse.tolist()) == (one.params.tolist(), one.rmse.tolist())
    assert {path: path.stat().st_mtime_ns for path in kept} == kept
    fixed = rlsvdpp.evaluate(frame, **TUNED | {"svdpp": one.params[0]})
    assert fixed.rmse.tolist() == one.rmse.tolist()
    assert fixed.validation_rmse.tolist() == pytest.approx(one.validation_rmse.tolist(), abs=1e-12)


@pytest.mark.parametrize("kind", ["random", "kfold", "user-time", "global-time", "last", "files"])
def test_test_ratings_change_no_chosen_setting(kind):
    frame, split = frame_of(small()), {"kind": "user-time" if kind == "files" else kind, "folds": 2}
    test = next(v for k, v in rlsvdpp.split(frame, split=split).items() if k.endswith("test"))
    held = frame.set_index(["user", "item"]).index.isin(
        list(zip(test.user, test.item, strict=True))
    )

    def first_fold(rows):
        given = {"test": rows[held]} if kind == "files" else {"split": split}
        found = rlsvdpp.evaluate(rows[~held] if kind == "files" else rows, **given, **TUNED)
        return [
            (row["params"], row["validation_rmse"], row["rmse"]) for row in found.attrs["folds"][:2]
        ]

    before, after = first_fold(frame), first_fold(frame.assign(rating=frame.rating.mask(held, 9.5)))
    assert [row[:2] for row in before] == [row[:2] for row in after]
    assert before[0][2] < after[0][2]


@pytest.mark.parametrize("kind", ["random", "user-time", "global-time", "last"])
def test_validation_imitates_the_split_of_a_test_file(kind):
    frame = frame_of(small())
    frame["time"] += np.random.default_rng(0).random(len(frame))
    parts = rlsvdpp.split(frame, split={"kind": kind})
    again = rlsvdpp.split(pd.concat([parts["train"], parts["validation"]]), test=parts["test"])
    pd.testing.assert_frame_equal(again["validation"], parts["validation"])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("svd.reg_all={low: 1}", "needs a range such as"),
        ("svd.reg_all={low: 1, high: 0.1}", "needs low below high"),
        ("svd.reg_all={low: 0, high: 1, log: true}", "above 0 for log"),
        ("svd.n_factors={low: 1, high: 2.5}", "must be a whole number"),
        ("svd.reg_all=0,5", "must be a number"),
        ("svd.lr_all=[9, 10]", "diverged"),
        ("bayes.tune=true", "no search space of its own"),
        ("svd.tune=[false]", "must be true or false"),
        ("bases=popular", "set task=ranking"),
    ],
)
def test_a_bad_space_is_refused(cli, setting, message):
    assert message in cli("evaluate", "--set", setting, status=2).stderr


def test_train_saves_the_best_on_validation_and_names_a_loser(cli, tmp_path):
    write_csv(tmp_path / "r.csv", small(n_users=200))
    options = ["--data", "r.csv", "--set", "bases=svd,biases", "--set", "svd.init_std_dev=1"]
    options += ["--set", "corrections=q,offset"]
    rows = results_of(cli("train", *options, "--save", "m", "--format", "json"))
    scored = results_of(cli("evaluate", *options, "--format", "json"))
    scored = [row for row in scored if row["correction"] != "offset"]
    assert [row["validation_rmse"] for row in rows] == [row["validation_rmse"] for row in scored]
    [best] = (row for row in rows if row["selected"])
    assert best == min(rows, key=lambda row: row["validation_rmse"])
    assert repr(rlsvdpp.load("m")) == "Model(base='biases', correction='q')"
    for command in ("train", "train-svdpp", "train-q"):
        text = cli(command, *options).stdout
        assert "plain mean" in text and re.search("SVD.* lost to", text)


def test_the_smallest_data_still_trains_one_model(cli):
    Path("r.csv").write_text("user,item,rating\na,x,1\nb,y,2\n")
    assert "too few rows" in cli("train-svdpp", "--data", "r.csv", "--all-data").stdout
    assert "Name one" in cli("train", "--data", "r.csv", "--all-data", status=2).stderr


@pytest.mark.parametrize(("factor", "shift"), [(20, -60), (1000, 50), (0.001, 0)])
def test_any_scale_gives_the_error_of_five_stars(factor, shift):
    frame = frame_of(small(n_users=200))
    models = {"bases": "svd,svdpp,bayes,KNNBaseline,NMF", "corrections": "q,trace"}
    stars, scaled = (
        rlsvdpp.evaluate(rows, bayes=QUICK_BAYES, **models)
        for rows in (frame, frame.assign(rating=frame.rating * factor + shift))
    )
    assert (scaled.rmse / factor).tolist() == pytest.approx(stars.rmse.tolist(), rel=1e-3)


def test_the_engines_agree_on_another_scale_and_a_long_tail_does_not_diverge():
    frame = frame_of(small(n_users=200))
    frame["rating"] = np.exp(frame.rating + np.random.default_rng(0).normal(0, 2, len(frame)))
    fast, stock = (
        rlsvdpp.evaluate(frame, engine=name, jobs=1, data={"unrated": []})
        for name in ("fast", "surprise")
    )
    assert fast.rmse.tolist() == pytest.approx(stock.rmse.tolist(), rel=1e-9)
    assert math.isclose(fast.rmse[4], fast.attrs["references"]["biases_rmse"], rel_tol=0.1)


def test_a_trace_does_not_extrapolate():
    """Every item is about as popular as any other, so popularity hardly varies in learning."""
    frame = frame_of(small(n_users=300, n_items=20, mean_count=900))
    base, traced = (rlsvdpp.fit(frame, correction=name) for name in ("none", "trace"))
    pairs = pd.DataFrame(
        {"user": ["u1", "u2", "u3", "new"], "item": "new", "time": [2e9, 0, 3e9, 1]}
    )
    assert (traced.predict(pairs).prediction - base.predict(pairs).prediction).abs().max() < 0.5


def test_a_trace_leaves_alone_a_time_gap_that_it_never_saw():
    frame = frame_of(small(n_users=200))
    frame["time"] = 1e9 + np.random.default_rng(0).permutation(len(frame)) * 4000.0
    base, traced = (rlsvdpp.fit(frame, correction=name) for name in ("none", "trace"))
    soon = frame[["user", "item"]]  # A second after the user's last rating.
    assert traced.predict(soon).equals(base.predict(soon))
    assert not traced.predict(frame).equals(base.predict(frame))


def test_a_stored_search_is_not_reused_for_another_range(tmp_path):
    def epochs(low):
        settings = {"n_epochs": {"low": low, "high": 200}, "lr_all": 0.02}
        rows = rlsvdpp.evaluate(frame_of(small()), bases="svd", svd=settings, work_dir=tmp_path)
        return rows.params[0]["n_epochs"]

    assert epochs(1) < 150 <= epochs(150)


def test_each_part_of_a_trace_can_be_taken_away():
    def gain(**settings):
        frame = frame_of(small(n_users=300, order_effect=0.8))
        return rlsvdpp.evaluate(frame, bases="biases", corrections="trace", trace=settings).gain[1]

    assert gain() > 0.05 > 0.02 > max(gain(window=0), gain(residuals=False))
    assert gain(similarity=False, item_bias=False, popularity=False, by_gap=False) > 0.05
