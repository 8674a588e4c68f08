"""Popular and EASE against naive oracles, and what every ranker must do."""

from dataclasses import replace

import numpy as np
import pytest
from builders import crowded, ratings_of, small

from rlsvdpp.datasets.history import ListQueries, whole_history
from rlsvdpp.models.contract import Context
from rlsvdpp.models.ease import Ease
from rlsvdpp.models.popular import Popular
from rlsvdpp.models.sequence import Sequence

RANKERS = [Popular(), Ease(l2=5), Ease(l2=5, max_items=20), Sequence(), Sequence(max_items=20)]


def queries_of(train, users=None):
    users = np.array(range(train.n_users) if users is None else users, np.int32)
    return ListQueries(users, None, whole_history(train, users))


def ones_of(train):
    ones = np.zeros((train.n_users, train.n_items))
    ones[train.users, train.items] = 1
    return ones


def regressions(ones, l2):
    """Column j holds the ridge regression of item j on the others."""
    n = ones.shape[1]
    weights = np.zeros((n, n))
    for j in range(n):
        rest = np.delete(ones, j, axis=1)
        fitted = np.linalg.solve(rest.T @ rest + l2 * np.eye(n - 1), rest.T @ ones[:, j])
        weights[:, j] = np.insert(fitted, j, 0)
    return weights


def test_popular_counts_hits_and_then_all_ratings():
    rows = [
        ("a", "x", 1),
        ("b", "x", 2),
        ("c", "x", 4),
        ("a", "y", 5),
        ("b", "y", 4),
        ("a", "z", 5),
    ]
    train = ratings_of(rows)
    for relevant, order in [(4, "yxz"), (-np.inf, "xyz")]:
        scores = Popular().fit(train, Context(relevant=relevant)).score_items(queries_of(train))
        assert "".join(train.item_ids[np.argsort(-scores[0])]) == order
        assert len(set(scores[0])) == 3


def test_ease_is_one_ridge_regression_for_each_item():
    train = small()
    scorer, weights = Ease(l2=5).fit(train, Context()), regressions(ones_of(train), 5)
    assert scorer.score_items(queries_of(train)) == pytest.approx(
        ones_of(train) @ weights, abs=1e-5
    )
    assert scorer.similar_items(7) == pytest.approx(weights[7], abs=1e-5)


@pytest.mark.parametrize("l2", [500, 0.1])
def test_ease_is_as_exact_on_data_so_sparse_that_it_iterates(l2, monkeypatch):
    """The smaller penalty needs too many steps, and is left to Cholesky."""
    pairs = np.unique(np.random.default_rng(0).integers(1100, size=(1500, 2)), axis=0)
    train = ratings_of((*pair, 1) for pair in pairs)
    if l2 > 1:
        monkeypatch.delattr("rlsvdpp.models.gram.ridge_inverse")
    scorer, ones = Ease(l2=l2).fit(train, Context(threads=2)), ones_of(train)
    inverse = np.linalg.inv(ones.T @ ones + l2 * np.eye(train.n_items))
    weights = np.eye(train.n_items) - inverse / inverse.diagonal()
    assert (
        np.abs(scorer.weights[np.ix_(scorer.ranks, scorer.ranks)] - weights).max() < 1e-3 / l2**1.2
    )


def test_ease_counts_companions_past_its_dense_items():
    train = small()
    scorer, ones = Ease(l2=5, max_items=20).fit(train, Context()), ones_of(train)
    dense = scorer.ranks < 20
    assert ones.sum(0)[dense].min() >= ones.sum(0)[~dense].max()
    pairs = (ones.T @ ones) * ~np.outer(dense, dense) * (1 - np.eye(train.n_items))
    weights = pairs / (ones.sum(0) + 5 + pairs.sum(1))[:, None]
    weights[np.ix_(dense, dense)] = regressions(ones[:, dense], 5)
    assert scorer.score_items(queries_of(train)) == pytest.approx(ones @ weights, abs=1e-5)


@pytest.fixture(scope="module", params=RANKERS, ids=repr)
def fitted(request):
    train = crowded(0)
    return request.param, train, request.param.fit(train, Context())


def test_scores_depend_on_the_history_alone(fitted):
    model, train, scorer = fitted
    queries = queries_of(train)
    scores = scorer.score_items(queries)
    assert np.array_equal(scorer.score_items(queries_of(train, [9, 3, 3])), scores[[9, 3, 3]])
    assert np.array_equal(scorer.score_items(replace(queries, users=queries.users * 0 - 1)), scores)
    assert np.array_equal(model.fit(train, Context(threads=3)).score_items(queries), scores)
    assert scorer.score_items(queries_of(train, [])).shape == (0, train.n_items)


def test_an_empty_history_gets_popular_items(fitted):
    _, train, scorer = fitted
    scores, counts = scorer.score_items(queries_of(train, [-1]))[0], np.bincount(train.items)
    assert (np.diff(counts[np.argsort(-scores)]) <= 0).all()


def test_saved_arrays_restore_the_scores_and_damaged_ones_are_refused(fitted):
    model, train, scorer = fitted
    arrays, queries = scorer.to_arrays(), queries_of(train)
    restored = model.restore(arrays, train)
    assert np.array_equal(restored.score_items(queries), scorer.score_items(queries))
    with pytest.raises(ValueError):
        model.restore(arrays, small())
    for name, array in arrays.items():
        damaged = [array[None], array.astype(np.int16)]
        if array.ndim:
            damaged.append(np.concatenate([array, array], axis=-(name == "networks")))
        if array.size > 1:
            damaged.append(np.full_like(array, np.nan if array.dtype.kind == "f" else 10**6))
        for bad in damaged:
            with pytest.raises(ValueError):
                model.restore(arrays | {name: bad}, train)


@pytest.mark.parametrize("model", RANKERS, ids=repr)
@pytest.mark.parametrize("pairs", [["ax"], ["ax", "bx"], ["ax", "by"], ["ax", "ay", "az", "bx"]])
@pytest.mark.parametrize("time", [(), (0,)])
def test_tiny_data_gets_finite_scores(model, pairs, time):
    train = ratings_of([(*pair, 1, *time) for pair in pairs])
    scores = model.fit(train, Context()).score_items(queries_of(train, [0, -1]))
    assert scores.shape == (2, train.n_items) and np.isfinite(scores).all()
