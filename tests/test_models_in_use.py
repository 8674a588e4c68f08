"""Saving, loading, predicting and recommending, through the commands and the Python API."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from builders import QUICK_BAYES, crowded, frame_of, output_of, results_of, small, start, write_csv

import rlsvdpp
from rlsvdpp.runtime.archive import read_arrays, write_arrays

FIXTURES = Path(__file__).parent / "fixtures"
MODELS = [("svd", "none"), ("svdpp", "q"), ("svdpp", "trace"), ("bayes", "q"), ("bayes", "trace")]
ODD_IDS = ["007", "7", "NA", "1e5", "[red]x", "张三", "=1+1", 'a,"b"']


def table_of(text):
    ids = {"user": str, "item": str}
    numbers = set(text.partition("\n")[0].split(",")) - {*ids, "known_user", "known_item"}
    exact = dict.fromkeys(numbers, float)  # pandas' own parser can miss the last digit.
    return pd.read_csv(io.StringIO(text), dtype=ids, keep_default_na=False, converters=exact)


@pytest.mark.parametrize(("base", "correction"), MODELS)
def test_a_model_loaded_elsewhere_predicts_exactly_what_was_scored(cli, tmp_path, base, correction):
    frame = frame_of(crowded(0))
    frame.assign(time=frame.time + 1e9).to_csv("r.csv", index=False)
    common = ["--data", "r.csv", "--set", f"bayes={QUICK_BAYES}", "--set", f"bases={base}"]
    cli("evaluate", *common, "--set", "corrections=q,trace", "--predictions", "scored.csv")
    train = ["train-svdpp"] if correction == "none" else ["train-q", "--correction", correction]
    cli(*train, *common, "--save", "model.npz", "--work-dir", "other")
    scored = table_of((tmp_path / "scored.csv").read_text()).sample(frac=1, random_state=0)
    scored[["user", "item", "time"]].to_csv("pairs.csv", index=False)
    (tmp_path / "r.csv").unlink()
    answers = table_of(
        output_of(start("predict", "--model", "model.npz", "pairs.csv", cwd=tmp_path))
    )
    assert list(answers)[:3] == ["user", "item", "prediction"]
    assert answers[["user", "item"]].values.tolist() == scored[["user", "item"]].values.tolist()
    column = base if correction == "none" else f"{base}+{correction}"
    assert answers.prediction.tolist() == scored[column].tolist()
    assert not answers.known_user.all() and not answers.known_item.all()
    if base == "bayes":
        assert answers["std"].tolist() == scored.bayes_std.tolist()


@pytest.fixture(scope="module", params=MODELS, ids="+".join)
def model(request):
    base, correction = request.param
    return rlsvdpp.fit(frame_of(small()), base=base, correction=correction, bayes=QUICK_BAYES)


def test_a_prediction_does_not_depend_on_the_other_pairs(model):
    pairs = frame_of(small(seed=1, n_users=70, n_items=60)).sample(200, random_state=0)
    together = model.predict(pairs)
    for label in pairs.index[::20]:
        assert model.predict(pairs.loc[[label]]).prediction[label] == together.prediction[label]


def test_no_time_means_just_after_the_users_last_rating(model):
    last = frame_of(small()).groupby("user", as_index=False).time.max().assign(item="i3")
    timeless = model.predict(last.drop(columns="time")).prediction
    assert timeless.equals(model.predict(last.assign(time=last.time + 1)).prediction)
    gaps = last.assign(time=(last.time + 1).where(last.index % 2 == 0))
    assert timeless.equals(model.predict(gaps).prediction)


def test_recommendations_are_the_best_unrated_predictions(model):
    frame = frame_of(small())
    pairs = pd.MultiIndex.from_product([[*frame.user.unique(), "new"], frame.item.unique()])
    unrated = pairs.difference(pd.MultiIndex.from_frame(frame[["user", "item"]]))
    predicted = model.predict(unrated.to_frame(index=False, name=["user", "item"]))
    lists = pd.concat([model.recommend(users, n=4, order="rating") for users in (None, "new")])
    assert list(lists) == ["user", "rank", "item", "score"]
    assert set(lists.user) == set(predicted.user)
    for user, top in lists.groupby("user"):
        own = predicted[predicted.user == user].set_index("item").prediction
        assert top["rank"].tolist() == list(range(1, min(4, len(own)) + 1))
        assert top.score.is_monotonic_decreasing
        for expected in (own.nlargest(4), own[top.item]):
            assert top.score.clip(1, 5).tolist() == pytest.approx(expected.tolist(), abs=1e-4)
    assert len(model.recommend(n=1000)) == len(unrated) - frame.item.nunique()


def test_ids_mean_the_same_in_every_call(cli):
    frame = frame_of(small())
    model = rlsvdpp.fit(frame.assign(user=frame.user.str[1:].astype(float)))
    assert model.recommend(22.0).equals(model.recommend(["22"]))
    assert not model.recommend(22.0).item.equals(model.recommend("new").item)
    assert model.recommend([]).empty
    model.save("m")
    Path("pairs.csv").write_text("user:1,item:5\nuser:2,item:5\n")
    assert len(results_of(cli("predict", "--model", "m", "pairs.csv", "--format", "json"))) == 2
    with pytest.raises(rlsvdpp.InputError, match="neither a user nor an item"):
        model.predict(pd.DataFrame({"user": [1, None], "item": [1, None]}))


def test_a_saved_model_learns_under_the_history_that_it_predicts_with():
    frame, settings = frame_of(small()), {"correction": "trace", "split": {"kind": "user-time"}}
    plain, revealed = (rlsvdpp.fit(frame, history=h, **settings) for h in ("train", "revealed"))
    assert plain.predict(frame).equals(revealed.predict(frame))


def test_ranking_comes_before_clipping():
    model = rlsvdpp.fit(frame_of(small()), svdpp={"init_std_dev": 1, "n_epochs": 0})
    top = model.recommend("u1", n=3, order="rating")
    assert top.score[0] > top.score[1] > top.score[2] > 5
    assert model.predict(top[["user", "item"]]).prediction.tolist() == [5, 5, 5]


def test_exploring_adds_uncertainty_and_so_favours_a_little_rated_item():
    frame = frame_of(small(n_users=400))
    frame.loc[0, "item"] = "rare"
    model = rlsvdpp.fit(frame, base="bayes", bayes={"n_factors": 4, "n_sweeps": 60})
    plain, some, bold = (
        model.recommend("u9", 99, c, order="rating").set_index("item").score for c in (0, 1, 20)
    )
    uncertainty = some - plain
    assert (bold - plain).tolist() == pytest.approx((20 * uncertainty).tolist())
    assert uncertainty["rare"] > 1.3 * uncertainty.median()
    assert bold.index.get_loc("rare") < min(3, plain.index.get_loc("rare"))
    spread = model.predict(pd.DataFrame({"user": "u9", "item": uncertainty.index}))["std"]
    assert (uncertainty.to_numpy() > 0).all() and (uncertainty.to_numpy() < spread).all()
    with pytest.raises(rlsvdpp.InputError, match="--base bayes"):
        rlsvdpp.fit(frame).recommend(explore=1)


def test_all_data_trains_on_every_rating(cli, tmp_path):
    frame = frame_of(small())
    frame[::2].to_csv("a.csv", index=False)
    frame[1::2].to_csv("b.csv", index=False)
    files = ["--data", "a.csv", "--set", "data.test=b.csv", "--set", "split.kind=files"]
    rows = results_of(cli("train-svdpp", *files, "--all-data", "--save", "m", "--format", "json"))
    assert [row["ratings"] for row in rows] == [len(frame)]
    assert rlsvdpp.load("m").predict(frame).equals(rlsvdpp.fit(frame).predict(frame))


def test_odd_ids_come_back_unchanged_and_stay_text(cli):
    rows = [(u, i, 1 + len(u + i) % 5, 10**9) for u in ODD_IDS for i in ODD_IDS if u != i]
    pd.DataFrame(rows, columns=["user", "item", "rating", "time"]).to_csv("r.csv", index=False)
    cli("train-q", "--data", "r.csv", "--all-data", "--save", "m")
    lists = results_of(cli("recommend", "--model", "m", "--format", "json"))
    assert sorted((row["user"], row["item"]) for row in lists) == sorted((i, i) for i in ODD_IDS)
    in_csv = table_of(cli("recommend", "--model", "m").stdout).user
    assert set(in_csv) == set(ODD_IDS) - {"=1+1"} | {"'=1+1"}
    shown = {"table": "[red]x", "markdown": r"\[red\]x", "latex": "{[}red{]}x"}
    for output_format, text in shown.items():
        assert text in cli("recommend", "--model", "m", "--format", output_format).stdout


def test_a_user_with_nothing_left_to_rate_gets_an_empty_list(cli):
    Path("r.csv").write_text("user,item,rating\na,x,1\na,y,2\nb,x,3\n")
    cli("train-svdpp", "--data", "r.csv", "--all-data", "--save", "m")
    assert cli("recommend", "--model", "m", "--user", "a").stdout == "user,rank,item,score\n"
    assert results_of(cli("recommend", "--model", "m", "--user", "a", "--format", "json")) == []


def test_damaged_foreign_and_newer_files_are_refused(cli, tmp_path):
    cli("train-q", "--data", write_csv(tmp_path / "r.csv", small()), "--save", "good")
    good, arrays = (tmp_path / "good").read_bytes(), read_arrays(tmp_path / "good")
    (tmp_path / "cut").write_bytes(good[:-9])
    (tmp_path / "flipped").write_bytes(good[:9000] + bytes([good[9000] ^ 1]) + good[9001:])
    np.savez(tmp_path / "pickled.npz", header=np.array([{}]))
    for name in ("base.user_bias", "base.user_factors", "history.items", "correction.values"):
        write_arrays(tmp_path / f"short-{name}", arrays | {name: arrays[name][:3]})
    foreign = ["cut", "flipped", "r.csv", "pickled.npz", next(tmp_path.glob("runs/fits/*.npz"))]
    for name in [*foreign, *tmp_path.glob("short-*")]:
        assert "damaged, or is not a model" in cli("recommend", "--model", name, status=2).stderr
    header = json.dumps({"format": "rlsvdpp-model", "version": 3}).encode()
    write_arrays(tmp_path / "newer", {"header": np.frombuffer(header, np.uint8)})
    assert "Upgrade rlsvdpp" in cli("recommend", "--model", "newer", status=2).stderr
    assert "no model file" in cli("recommend", "--model", "absent", status=2).stderr


@pytest.mark.parametrize("name", ["svdpp-q", "svd-trace", "bayes"])
def test_files_of_format_version_1_still_predict_the_same(name):
    """Made from synthetic ratings. Never regenerate these: they stand for users' files."""
    expected = table_of((FIXTURES / "v1-synthetic-predictions.csv").read_text())
    model = rlsvdpp.load(FIXTURES / f"v1-synthetic-{name}.npz")
    answers = model.predict(expected[["user", "item", "time"]])
    assert answers.prediction.tolist() == pytest.approx(expected[name].tolist(), abs=1e-5)


@pytest.mark.parametrize("name", ["svdpp-trace", "bayes-long-tail", "popular", "ease", "sequence"])
def test_files_of_format_version_2_still_give_the_same_lists(name):
    """Made from synthetic ratings. Never regenerate these either."""
    expected = pd.read_csv(FIXTURES / "v2-synthetic-lists.csv", dtype={"user": str, "item": str})
    expected = expected[expected.model == name]
    lists = rlsvdpp.load(FIXTURES / f"v2-synthetic-{name}.npz").recommend(expected.user.unique(), 3)
    assert lists.item.tolist() == expected.item.tolist()
    assert lists.score.tolist() == pytest.approx(expected.score.tolist(), rel=1e-4)


def test_movielens_lists_have_titles(real_data):
    top = rlsvdpp.fit("ml-100k", data_dir=real_data).recommend([1, "stranger"], n=3)
    assert top.title.str.contains(r"\(\d{4}\)").all()
    assert top.user.tolist() == ["1"] * 3 + ["stranger"] * 3


def test_the_api_matches_the_command(cli, tmp_path):
    frame = frame_of(small())
    rows = results_of(
        cli("evaluate", "--data", write_csv(tmp_path / "r.csv", small()), "--format", "json")
    )
    assert rlsvdpp.evaluate(frame).rmse.tolist() == [row["rmse"] for row in rows]
    given = rlsvdpp.evaluate(frame[::2], test=frame[1::2])
    assert given.attrs["references"]["test_ratings"] == len(frame[1::2])
    bandits = results_of(cli("bandit-sim", "--T", 50, "--format", "json"))
    assert rlsvdpp.bandit_sim(bandit={"T": 50}).to_dict("records") == bandits
    with pytest.raises(rlsvdpp.InputError, match="Did you mean 'seed'"):
        rlsvdpp.evaluate(frame, sed=1)
