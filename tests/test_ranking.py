"""The ranking task, and lists in use."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from builders import QUICK_BAYES, QUICK_SEQUENCE, crowded, frame_of, results_of, small
from hypothesis import given, settings
from hypothesis import strategies as st

import rlsvdpp
from rlsvdpp.datasets.history import ListQueries, whole_history
from rlsvdpp.datasets.synthetic import synthetic_clicks
from rlsvdpp.evaluation.lists import Lister
from rlsvdpp.models.exposure import Exposure
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.models.liking import Liking
from rlsvdpp.runtime.archive import read_arrays, write_arrays

RANKING = {"task": "ranking", "bases": "popular,ease,svdpp"}
LAST = {"split": {"kind": "last"}}


def clicks(**options):
    return frame_of(
        synthetic_clicks(**{"n_users": 300, "n_items": 100, "length": 25} | options)
    ).drop(columns="rating")


class Next(rlsvdpp.Estimator):
    """Counts of what followed the last item."""

    predicts_ratings, uses_order = False, True

    def fit(self, train, context):
        counts = np.zeros((train.n_items, train.n_items)) + np.bincount(train.items) / len(train)
        same = np.diff(train.users) == 0
        np.add.at(counts, (train.items[:-1][same], train.items[1:][same]), 1)
        return lambda queries: counts[queries.history.items[queries.history.stop - 1]]


@pytest.mark.parametrize("kind", ["random", "user-time", "global-time", "last"])
def test_metrics_equal_trec_evals(kind):
    frame, options = frame_of(crowded(0)), {"task": "ranking", "split": {"kind": kind}}
    rows = rlsvdpp.evaluate(frame, predictions=True, ranking={"k": [10, 3]}, **RANKING | options)
    parts = rlsvdpp.split(frame, **options)
    liked, train = (
        parts["test"].query("rating >= 4"),
        pd.concat([parts["train"], parts["validation"]]),
    )
    truth = {user: dict.fromkeys(own.item, 1) for user, own in liked.groupby("user")}
    assert rows.attrs["references"]["users_left_out"] == parts["test"].user.nunique() - len(truth)
    for row, (_, lists) in zip(
        rows.to_dict("records"), rows.attrs["predictions"].groupby("model", sort=False), strict=True
    ):
        assert lists.merge(train, on=["user", "item"]).empty
        for k in (10, 3):
            top = lists[lists["rank"] <= k]
            run = {
                user: dict(zip(own.item, -1.0 * own["rank"], strict=True))
                for user, own in top.groupby("user")
            }
            names = {"ndcg": f"ndcg_cut_{k}", "recall": f"recall_{k}", "precision": f"P_{k}"}
            names |= {"hit": f"success_{k}", "mrr": "recip_rank"}
            theirs = pd.DataFrame(
                pytrec_eval.RelevanceEvaluator(truth, set(names.values())).evaluate(run)
            )
            assert theirs.shape[1] == len(truth)
            for ours, name in names.items():
                assert row[f"{ours}@{k}"] == pytest.approx(theirs.loc[name].mean())
            assert row[f"coverage@{k}"] == top.item.nunique() / train.item.nunique()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.integers(1, 50), st.sampled_from([2, 1000]))
def test_the_heap_matches_a_sort(seed, n, levels):
    train, random = crowded(0), np.random.default_rng(seed)
    lister, users = (
        Lister(Fitted(None, train, (1, 5)), None, 4, seed),
        np.arange(-1, 6, dtype=np.int32),
    )
    scores, barred = (
        random.integers(0, levels, (7, train.n_items)) / 1,
        random.random(train.n_items) < 0.2,
    )
    items, _ = lister.best(scores, whole_history(train, users), n, barred)
    for user, row, found in zip(users, scores, items, strict=True):
        free = set(np.flatnonzero(~barred)) - set(train.items[train.users == user])
        expected = sorted(
            free, key=lambda item: (row[item], lister._precedence[item]), reverse=True
        )
        assert found[found >= 0].tolist() == expected[:n]


def test_exposure_matches_a_naive_vote():
    train = small(mean_count=12)
    rated = np.zeros((train.n_users, train.n_items))
    rated[train.users, train.items] = 1
    users = np.flatnonzero(rated.sum(axis=1) <= 30).astype(np.int32)
    weights = np.maximum(rated @ rated.T - 1, 0) ** 2 * (1 - np.eye(len(rated)))
    expected = (weights @ rated + 2500 * rated.mean(axis=0)) / (weights.sum(axis=1)[:, None] + 2500)
    found = Exposure(train).of(ListQueries(users, None, whole_history(train, users)))
    assert found == pytest.approx(expected[users])


@pytest.mark.parametrize("n_users", [8, 100])  # Fewer than a history's rows, and more.
def test_liking_and_folding_in_match_their_equations(n_users):
    train = small(n_users=n_users, mean_count=20)
    users, values = np.arange(n_users, dtype=np.int32), train.values
    ratings = np.random.default_rng(0).normal(3, 3, (n_users, train.n_items))
    scorer = SimpleNamespace(score_all_items=lambda users, times: ratings[users])
    liking, noise = Liking(Fitted(scorer, train, (1, 5)), 4), 0.8 * values.std()
    queries = ListQueries(users * 0 - 1, None, whole_history(train, users))
    trust = (np.diff(train.starts) / (np.diff(train.starts) + 20))[:, None]
    rates = np.bincount(train.items, values >= 4) / np.bincount(train.items)
    likes = (1 - trust) * rates + trust / (1 + np.exp(1.7 * (4 - ratings) / noise))
    assert liking.of(queries)(ratings) == pytest.approx(Exposure(train).of(queries) * likes, 1e-9)

    seen, moved = train.items[train.users == 1], ratings.copy()
    liking.fold_in(moved, queries, np.array([1]))
    mean, covariance = ratings.mean(axis=0), np.cov(ratings.T, bias=True)
    gram = covariance[np.ix_(seen, seen)] + noise**2 * np.eye(len(seen))
    weights = np.linalg.solve(gram, values[train.users == 1] - mean[seen])
    assert moved[1] == pytest.approx(mean + covariance[:, seen] @ weights)
    assert np.array_equal(moved[2:], ratings[2:])


def test_lists_are_the_same_in_many_blocks(monkeypatch):
    frame = frame_of(small())
    model = rlsvdpp.fit(frame, base="svdpp")
    wishes = [{}, {"history": frame[::3].assign(rating=5)}, {"similar_to": frame.item.unique()}]
    whole = [model.recommend(**wish) for wish in wishes]
    monkeypatch.setattr("rlsvdpp.evaluation.lists._SCORES_PER_BLOCK", 1)
    monkeypatch.setattr("rlsvdpp.evaluation.lists._FEWEST_USERS_PER_BLOCK", 1)
    for wish, expected in zip(wishes, whole, strict=True):
        pd.testing.assert_frame_equal(model.recommend(**wish), expected)


def test_neither_ids_within_a_second_nor_tied_scores_give_the_next_item_away():
    class NextId(rlsvdpp.Estimator):
        predicts_ratings = False

        def fit(self, train, context):
            def score(queries):
                last = queries.history.items[queries.history.stop - 1, None]
                return 1.0 * (np.arange(train.n_items) == last + 1)

            return score

    users, places = np.mgrid[:600, :12].reshape(2, -1)
    frame = pd.DataFrame({"user": users, "item": (users * 7) % 400 + places, "time": 1e9 + users})
    assert rlsvdpp.evaluate(frame, bases=[NextId], **LAST)["hit@10"][0] < 0.15
    ordered = frame.assign(time=frame.time + places / 1000)
    assert rlsvdpp.evaluate(ordered, bases=[NextId], **LAST)["hit@10"][0] > 0.95


def test_relabelling_items_changes_no_figure_beyond_chance():
    frame = clicks(n_users=2000, order_effect=0).assign(time=lambda rows: rows.time // 10**6)
    labels = dict(zip(frame.item.unique(), np.random.default_rng(0).permutation(100), strict=True))
    first, second = (
        rlsvdpp.evaluate(rows, bases=["popular", "ease", Next], **LAST)
        for rows in (frame, frame.assign(item=frame.item.map(labels)))
    )
    width = first["ndcg@10_high"] - first["ndcg@10_low"]
    assert ((first["ndcg@10"] - second["ndcg@10"]).abs() < width).all()


@pytest.mark.parametrize(("effect", "seeds", "allowed"), [(0, 60, range(4)), (0.3, 3, [3])])
def test_the_verdict_claims_order_only_where_it_is_planted(effect, seeds, allowed):
    found = (
        rlsvdpp.evaluate(clicks(order_effect=effect, seed=seed), bases=[Next], seed=seed, **LAST)
        for seed in range(seeds)
    )
    assert sum(rows.attrs["order_helped"]["Next"] for rows in found) in allowed


def test_clicks_with_repeats_and_constant_ratings_are_a_ranking_task():
    frame = clicks()
    again = pd.concat([frame, frame[::3].assign(time=2e9)])
    plain, *others = (
        rlsvdpp.evaluate(rows, bases="popular,ease", **LAST)
        for rows in (frame, again, frame.assign(rating=5))
    )
    assert all(rows["ndcg@10"].equals(plain["ndcg@10"]) for rows in others)
    for options in ({"task": "rating"}, {"bases": "svdpp"}):
        with pytest.raises(rlsvdpp.InputError, match=r"no ratings to predict|has none"):
            rlsvdpp.evaluate(frame.assign(rating=5), **options)


def test_outside_lists_score_as_our_own_do():
    frame = clicks()
    ours = rlsvdpp.evaluate(frame, bases="ease", predictions=True)
    lists = (
        pd.DataFrame(ours.attrs["predictions"]).drop(columns="model").sample(frac=1, random_state=0)
    )
    seen = rlsvdpp.split(frame)["train"].assign(rank=0)[["user", "rank", "item"]]
    by_score = lists.assign(score=-lists["rank"]).drop(columns="rank")
    rows = rlsvdpp.evaluate(
        frame, bases="ease", outside={"a": pd.concat([lists, seen]), "b": by_score}
    )
    assert rows["ndcg@10"].tolist() == [ours["ndcg@10"][0]] * 3
    with pytest.raises(rlsvdpp.InputError, match="only held-out items"):
        rlsvdpp.evaluate(
            frame, bases="ease", outside={"a": rlsvdpp.split(frame)["test"].assign(score=1)}
        )
    with pytest.raises(rlsvdpp.InputError, match="misses 1 of"):
        rlsvdpp.evaluate(
            frame, bases="ease", outside={"a": lists[lists.user != lists.user.iloc[0]]}
        )


def test_a_ranker_is_tuned_and_swept_by_ndcg():
    frame, values = clicks(), [0.01, 100, 1e8]
    rows = rlsvdpp.sweep(frame, bases="ease", grid={"ease.l2": values})
    tuned = rlsvdpp.evaluate(frame, bases="ease", ease={"l2": values})
    [best] = rows[rows.selected].to_dict("records")
    assert best["validation_ndcg@10"] == rows["validation_ndcg@10"].max()
    assert (best["ease.l2"], best["ndcg@10"]) == (tuned.params[0]["l2"], tuned["ndcg@10"][0])


@pytest.mark.parametrize(
    ("base", "order"), [("ease", "liking"), ("svd", "liking"), ("svd", "rating")]
)
def test_a_saved_model_serves_the_lists_that_were_scored(base, order):
    frame, options = frame_of(small()), {"task": "ranking", "split": {"kind": "user-time"}}
    options["ranking"] = {"order": order}
    scored = rlsvdpp.evaluate(frame, bases=base, predictions=True, **options).attrs["predictions"]
    served = rlsvdpp.train(frame, base=base, **options).recommend(scored.user.unique())
    assert served.item.tolist() == scored.item.tolist()


@pytest.mark.parametrize("base", ["ease", "svdpp", "bayes"])
def test_a_history_serves_new_users_and_fresh_ratings(base):
    frame = frame_of(small(n_users=400, n_items=60, mean_count=30, order_effect=0))
    model = rlsvdpp.fit(frame, base=base, task="ranking", bayes=QUICK_BAYES | {"n_sweeps": 40})
    some = frame[frame.user.isin(frame.user.unique()[:40])]
    known = model.recommend(some.user.unique(), 5)
    assert model.recommend(n=5, history=some).item.equals(known.item)
    twins = model.recommend(n=5, history=some.assign(user="x" + some.user))
    assert len(twins.assign(user=twins.user.str[1:]).merge(known, on=["user", "item"])) > 0.7 * len(
        known
    )
    fresh = pd.DataFrame({"user": "u1", "item": [known.item[0], "unknown"]})
    assert known.item[0] not in set(model.recommend(history=fresh).item)
    assert model.recommend("u2", 5, history=fresh).item.tolist() == known.item[5:10].tolist()


def test_a_new_users_ratings_move_the_predicted_ones():
    users, items = np.mgrid[:200, :20].reshape(2, -1)
    frame = pd.DataFrame(
        {"user": users, "item": items, "rating": np.where(users % 2 == items % 2, 5, 1)}
    )
    model = rlsvdpp.fit(frame.sample(frac=0.7, random_state=0), svdpp={"n_epochs": 100})
    history = pd.DataFrame({"user": "new", "item": [1, 3, 2], "rating": [5, 5, 1]})
    top = model.recommend(n=8, history=history, order="rating")
    assert (top.item.astype(int) % 2 == 1).all() and top.score.min() > 4
    for base in ("svdpp", "ease"):
        liked = frame if base == "svdpp" else frame[frame.rating == 5][["user", "item"]]
        similar = rlsvdpp.fit(liked.sample(frac=0.7, random_state=0), base=base).recommend(
            n=9, similar_to=4
        )
        assert sorted(similar.item.astype(int)) == [0, 2, 6, 8, 10, 12, 14, 16, 18]


def test_items_limit_the_candidates_and_bring_titles(cli):
    clicks().assign(title=lambda rows: "Film " + rows.item).to_csv("r.csv", index=False)
    cli(
        "train",
        "--data",
        "r.csv",
        "--base",
        "popular",
        "--base",
        "ease",
        "--all-data",
        "--save",
        "m",
    )
    command = ["recommend", "--model", "m", "--user", "u1", "--format", "json"]
    whole = results_of(cli(*command, "-n", 99))
    assert whole[0]["title"] == f"Film {whole[0]['item']}"
    Path("items.csv").write_text(f"item,title\n{whole[9]['item']},B\n{whole[4]['item']},A\nzzz,C\n")
    assert [row["title"] for row in results_of(cli(*command, "--items", "items.csv"))] == ["A", "B"]
    assert "use recommend" in cli("predict", "--model", "m", "r.csv", status=2).stderr
    assert "no item" in cli("recommend", "--model", "m", "--similar-to", "zzz", status=2).stderr


def test_a_model_remembers_how_its_file_was_read(cli):
    frame = frame_of(small()).rename(columns={"item": "workId", "time": "rated_on"})
    frame.assign(movieId=frame.workId[::-1].values).to_csv("r.csv", index=False)
    columns = ["--set", "data.columns={item: workId, time: rated_on}"]
    cli("train-q", "--data", "r.csv", *columns, "--all-data", "--save", "m")
    answers = [
        row["prediction"]
        for row in results_of(cli("predict", "--model", "m", "r.csv", "--format=json"))
    ]
    assert answers == rlsvdpp.load("m").predict(frame_of(small())).prediction.tolist()


@pytest.mark.parametrize(
    ("base", "correction"),
    [("svdpp", "q"), ("svd", "trace"), ("bayes", None), ("ease", None), ("sequence", None)],
)
def test_an_edited_model_file_is_refused_or_gives_finite_answers(tmp_path, base, correction):
    frame, path, random = frame_of(small(n_users=120)), tmp_path / "m", np.random.default_rng(0)
    quick = {"bayes": QUICK_BAYES, "sequence": QUICK_SEQUENCE}
    rlsvdpp.fit(frame, base=base, correction=correction, task="ranking", **quick).save(path)
    arrays, outcomes = read_arrays(path), set()

    def poked(values, value):
        values = values.astype(np.result_type(values, np.min_scalar_type(value)))
        values.reshape(-1)[random.integers(max(values.size, 1)) :][:1] = value
        return values

    edits = [
        lambda a, value=value: poked(a, value) for value in (np.nan, np.inf, -1, 0, 10**6, 1e25)
    ]
    edits += [lambda a: a.ravel()[:-1], lambda a: a[None], lambda a: a.T, lambda a: a * 0]
    edits += [lambda a: np.flip(a), lambda a: a.astype(str), lambda a: a.ravel()[:0]]
    for name in sorted(arrays.keys() - {"header"}):
        for edit in random.choice(edits, 3 if base == "bayes" else len(edits), replace=False):
            write_arrays(path, arrays | {name: np.array(edit(arrays[name]), order="C")})
            try:
                model = rlsvdpp.load(path)
                lists = model.recommend(["u1", "new"], 3)
                answers = (
                    lists.score
                    if base in ("ease", "sequence")
                    else model.predict(frame[::40]).prediction
                )
            except rlsvdpp.InputError:
                outcomes.add("refused")
            else:
                assert np.isfinite(answers).all() and len(lists) == 6, name
                outcomes.add("answered")
    assert outcomes == {"refused", "answered"}


def test_rating_models_lists_beat_the_most_popular(real_data):
    rows = rlsvdpp.evaluate("ml-100k", data_dir=real_data, **RANKING)["ndcg@10"]
    assert rows[1] > rows[2] > 1.1 * rows[0]


def test_train_chooses_a_model_where_histories_are_too_short_for_a_time_split():
    users, random = np.arange(600) // 2, np.random.default_rng(0)
    items = users % 20 * 2 + np.arange(600) % 2  # Items come in pairs, which popularity misses.
    frame = pd.DataFrame({"user": users, "item": items, "time": random.integers(0, 10**6, 600)})
    assert rlsvdpp.train(frame, bases="popular,ease", all_data=False).base == "ease"
