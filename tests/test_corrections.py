"""The Q-table and the trace, against hand-worked cases and naive loops."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from builders import crowded, frame_of, planned, ratings_of, rows_of, small

import rlsvdpp
from rlsvdpp.corrections.controls import Shuffled
from rlsvdpp.corrections.levels import nearest_level, rating_levels
from rlsvdpp.corrections.qtable import episodes, q_learning, reward_table
from rlsvdpp.corrections.trace import _left_out_error, _ridge
from rlsvdpp.corrections.trace_state import _MEMORIES as MEMORIES
from rlsvdpp.corrections.trace_state import FEATURES, GAPS, state_blocks
from rlsvdpp.corrections.view import held_out_view
from rlsvdpp.datasets.splits import Fold
from rlsvdpp.models.factors import FactorModel
from rlsvdpp.models.fitted import Fitted


def quiet(*step):
    pass


def test_a_hand_worked_episode():
    """The base predicts 1.4, so both missing predecessors are level 1. α = γ = 0.5.

    r = 2: Q(1,1) = 0.5·0.6 = 0.3           r = 1: Q(1,2) = 0.5·(−0.4 + 0) = −0.2
    r = 2: Q(2,1) = 0.5·(0.6 + 0.5·0.3) = 0.375
    r = 2: Q(1,2) = −0.2 + 0.5·(0.6 + 0.5·0.375 + 0.2) = 0.29375
    """
    train = ratings_of([("u", k, value, k) for k, value in enumerate([2, 1, 2, 2])])
    model = FactorModel(1.4, True, np.zeros(1), np.zeros(4), np.zeros((1, 0)), np.zeros((4, 0)))
    base, levels = Fitted(model, train, (1, 2)), np.array([1.0, 2.0])
    q = q_learning(*episodes(base, levels), base.residuals, 2, np.full((2, 1), 0.5), 1, quiet)
    assert q.ravel() == pytest.approx([0.3, 0.29375, 0.375, 0])
    means, visits = reward_table(base, levels)
    assert means.ravel() == pytest.approx([0.6, 0.1, 0.6, np.nan], nan_ok=True)
    assert visits.tolist() == [[1, 2], [1, 0]]


@pytest.mark.parametrize("n_levels", [1, 5, 10, 40])
def test_a_grid_matches_a_naive_loop_and_each_setting_alone(n_levels, monkeypatch):
    monkeypatch.setattr("rlsvdpp.corrections.qtable._STEPS_AT_ONCE", 70)
    random = np.random.default_rng(n_levels)
    states, actions = random.integers(0, n_levels, (2, 300), np.uint8)
    rewards = random.normal(size=300)
    grid = random.random((2, 133))
    tables = q_learning(states, actions, rewards, n_levels, grid, 2, quiet)
    for column in (0, 7, 8, 127, 128, 132):
        alpha, gamma = grid[:, column]
        q = np.zeros((n_levels, n_levels))
        for s, a, reward in 2 * list(zip(states, actions, rewards, strict=True)):
            q[s, a] += alpha * (reward + gamma * q[a].max() - q[s, a])
        assert tables[:, column] == pytest.approx(q.ravel(), abs=1e-12)
        alone = grid[:, [column]]
        single = q_learning(states, actions, rewards, n_levels, alone, 2, quiet)
        assert (single[:, 0] == tables[:, column]).all()


def test_levels_are_the_ratings_or_else_bins():
    def levels_of(values):
        return rating_levels(ratings_of(("u", k, v) for k, v in enumerate(values)))

    half_stars = np.arange(1, 11) / 2
    assert levels_of(np.tile(half_stars, 3)).tolist() == half_stars.tolist()
    binned = levels_of(np.linspace(-10, 10, 2001))
    assert binned == pytest.approx(np.arange(-9, 10, 2))
    values = np.array([-5, 1.4, 1.5, 3.1, 9])
    assert nearest_level(np.array([1.0, 2, 4]), values).tolist() == [0, 0, 1, 2, 2]


def visible_rows(split, predictions, history, position):
    """The (user, item, rating, time) rows that one held-out row may see, by the rules."""
    held_out = rows_of(split.held_out)
    user, item, _, time = held_out[position]

    def place(row):
        return row[3], len(row[1]), row[1]

    rows = rows_of(split.train)
    if history == "filled":
        rounded = np.floor(predictions + 0.5)
        rows += [(*row[:2], value, row[3]) for row, value in zip(held_out, rounded, strict=True)]
    if history == "revealed":
        rows += [row for row in held_out if int(row[3]) < int(time)]
    earlier = (row for row in rows if row[0] == user and place(row) < (time, len(item), item))
    return sorted(earlier, key=place)


def fitted(tmp_path, kind, history):
    settings = {"split": {"kind": kind}, "history": history, "q": {"alpha": 0.1, "gamma": 0.3}}
    worker, plan = planned(crowded(3), tmp_path, bases="svdpp", **settings)
    split, [case] = worker.split(plan.config, Fold(0), "test"), plan.cases(Fold(0))
    base = worker.fit(case, {}, split.train)
    table, _ = worker.correct(case, {}, base, case.corrections[0], {})
    return table, split, base, held_out_view(base, split, history)


PROTOCOLS = [
    ("random", "train"),
    ("random", "filled"),
    ("user-time", "revealed"),
    ("global-time", "revealed"),
    ("global-time", "filled"),
]


@pytest.mark.parametrize(("kind", "history"), PROTOCOLS)
def test_the_whole_q_correction_matches_a_naive_version(tmp_path, kind, history):
    table, split, base, view = fitted(tmp_path, kind, history)
    model = base.scorer
    usual = dict(zip(split.train.user_ids, model.mean + model.user_bias, strict=True))

    def last_two(user, values):
        return tuple([int(np.clip(usual.get(user, model.mean) + 0.5, 1, 5))] * 2 + values)[-2:]

    q, seen = np.zeros((6, 6)), {}
    predicted = model.score(split.train.pairs).clip(1, 5)
    for (user, _, value, _), prediction in zip(rows_of(split.train), predicted, strict=True):
        s, a = last_two(user, seen.setdefault(user, []))
        q[s, a] += 0.1 * (value - prediction + 0.3 * q[a, 1:].max() - q[s, a])
        seen[user].append(int(value))
    expected = [
        q[last_two(row[0], [int(r[2]) for r in visible_rows(split, view.predictions, history, k)])]
        for k, row in enumerate(rows_of(split.held_out))
    ]
    offsets = table.offsets(view)
    assert offsets.of_first_setting() == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("kind", "history"), PROTOCOLS)
def test_the_shuffled_control_draws_as_many_revealed_ratings_as_q_sees(tmp_path, kind, history):
    _, split, base, view = fitted(tmp_path, kind, history)
    drawn = []
    spy = SimpleNamespace(values=None, cells=lambda view, *rows: drawn.extend(rows))
    Shuffled(alpha=0.1, gamma=0).probe(base, spy, 0).offsets(view)
    past, n_trained = view.history, Counter(row[0] for row in rows_of(split.train))
    queries = zip(rows_of(split.held_out), past.first, past.stop, *drawn, strict=True)
    for row, first, stop, *pair in queries:
        news = first + n_trained[row[0]] if history == "revealed" else stop
        kinds = [(place < first, place >= news) for place in (*pair, stop - 2, stop - 1)]
        assert kinds[:2] == kinds[2:] and max(pair) < stop
        assert pair[0] != pair[1] or stop == first
    assert (drawn[1] != past.stop - 1).mean() > 0.1


@pytest.mark.parametrize(("kind", "history"), PROTOCOLS)
def test_the_trace_state_matches_a_naive_version(tmp_path, kind, history):
    _, split, base, view = fitted(tmp_path, kind, history)
    [(_, features, gaps)] = state_blocks(view)
    codes = {item: code for code, item in enumerate(split.train.item_ids)}
    factors = base.scorer.item_factors
    unit = np.vstack([factors / np.linalg.norm(factors, axis=1)[:, None], 0 * factors[0]])
    for k, (_, item, _, time) in enumerate(rows_of(split.held_out)):
        rows = visible_rows(split, view.predictions, history, k)[::-1]
        items = np.array([codes.get(row[1], -1) for row in rows], np.int32)
        users = np.full(len(rows), split.queries.users[k])
        expected = base.predict(replace(split.train.pairs, users=users, items=items))
        residuals = np.array([row[2] for row in rows]) - expected
        waits = time - np.array([row[3] for row in rows])
        mean, usual = base.scorer.mean, base.usual_ratings[split.queries.users[k]]
        counts = np.bincount(split.train.items, minlength=len(codes) + 1)
        bias = np.bincount(split.train.items, split.train.values - mean, len(counts)) / (
            counts + 10
        )
        own, prediction = codes.get(item, -1), view.predictions[k]
        cosines = unit[items] @ unit[own]
        state = {"prediction less usual": prediction - usual, "prediction": prediction - mean}
        state |= {"item bias": bias[own], "constant": 1}
        state["popularity"] = np.log1p(counts[own]) - np.log1p(counts[split.train.items]).mean()
        signals = {"residual": residuals, "prediction": expected - usual, "item bias": bias[items]}
        signals |= {"similarity": cosines, "liked similarity": cosines * (expected - usual)}
        for memory, (rate, span, prior) in MEMORIES.items():
            weights = rate ** np.arange(len(rows)) / (1 + waits / span) ** 2
            for name, values in signals.items():
                state[f"{name}, {memory}"] = weights @ values / (weights.sum() + prior)
            similar = weights * np.maximum(cosines, 0) ** 3
            for name, values in {
                "residual": residuals,
                "prediction": expected - prediction,
            }.items():
                state[f"similar {name}, {memory}"] = similar @ values / (similar.sum() + prior / 10)
        assert dict(zip(FEATURES, features[k], strict=True)) == pytest.approx(state, abs=1e-9)
        pause = "no past" if not rows else "< 1 s" if waits[0] < 1 else "< 1 min"
        assert GAPS[gaps[k]] == pause


def test_the_ridge_and_its_cross_validation_match_least_squares_on_the_rows():
    random, size = np.random.default_rng(0), len(FEATURES)
    rows = random.normal(size=(3, 2, 80, size + 1))  # Groups of users, gaps, rows.

    def ridge(x, y, penalty):
        stacked = np.vstack([x, penalty**0.5 * np.eye(size)])
        return np.linalg.lstsq(stacked, np.append(y, np.zeros(size)))[0]

    def naive(groups):
        by_gap = [np.vstack(groups[:, gap]) for gap in range(2)]
        shared = ridge(np.vstack(by_gap)[:, :-1], np.vstack(by_gap)[:, -1], 30)
        return np.array(
            [shared + ridge(g[:, :-1], g[:, -1] - g[:, :-1] @ shared, 7) for g in by_gap]
        )

    moments = rows.swapaxes(2, 3) @ rows
    assert _ridge(moments.sum(axis=0), 30, 7) == pytest.approx(naive(rows))
    errors = [
        rows[k, gap, :, -1] - rows[k, gap, :, :-1] @ naive(np.delete(rows, k, axis=0))[gap]
        for k, gap in np.ndindex(3, 2)
    ]
    assert _left_out_error(moments, 30, 7) == pytest.approx(np.square(errors).sum())


def test_the_trace_finds_a_planted_mood_and_does_no_harm_to_noise():
    frame = frame_of(small(n_users=400, n_items=100, mean_count=40, order_effect=0.6))
    results = rlsvdpp.evaluate(frame, bases="svdpp", corrections="q,trace").set_index("correction")
    assert results.gain["trace"] > results.gain_high["q"] > results.gain_low["q"] > 0
    noise = frame.assign(rating=np.random.default_rng(0).integers(1, 6, len(frame)))
    rows = rlsvdpp.evaluate(noise, bases="svdpp", corrections="trace")
    # On noise, the best that it can do is to undo the base's overfitting.
    assert (
        rows.rmse[0]
        > rows.rmse[1]
        == pytest.approx(rows.attrs["references"]["mean_rmse"], rel=0.01)
    )
