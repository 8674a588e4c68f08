"""The sequence ranker's parts against naive oracles, and the whole on planted order."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest
from builders import crowded, ratings_of

from rlsvdpp.datasets.history import ListQueries, whole_history
from rlsvdpp.models.contract import Context
from rlsvdpp.models.ease import Ease
from rlsvdpp.models.popular import Popular
from rlsvdpp.models.sequence import Sequence, network, regressions, votes
from rlsvdpp.models.sequence.examples import EVEN_BLEND, sampled
from rlsvdpp.models.sequence.folds import folds_of
from rlsvdpp.models.sequence.signals import N_CONTEXT, N_FEATURES, N_SIGNALS

KINDS = ["last", "user-time", "global-time", "random", "kfold", "files"]


def context_of(kind, **options):
    return Context(split=SimpleNamespace(kind=kind, test_fraction=0.2, folds=5), **options)


def signals_of(train, **settings):
    with ThreadPoolExecutor(1) as pool:
        return Sequence(**settings)._signals(train, Context(), pool)


def everyone(train):
    users = np.arange(train.n_users, dtype=np.int32)
    return ListQueries(users, None, whole_history(train, users))


def sequences_of(train, signals):
    """Each user's items, clock, times and ratings."""
    rows = signals.training.rows
    for own in map(slice, train.starts, train.starts[1:]):
        clock = np.append(0, rows.steps[own][1:]).cumsum() / 8
        yield rows.items[own], clock, rows.times[own], rows.ratings[own]


def naive_matrices(train, signals):
    def pairs(fade):
        counts = np.zeros((train.n_items, train.n_items))
        for items, clock, _, _ in sequences_of(train, signals):
            for a, b in permutations(range(len(items)), 2):
                apart = clock[b] - clock[a]
                if apart >= 0 and fade**apart >= 0.005:
                    counts[items[a], items[b]] += fade**apart if apart else 0.5
        return counts

    def gram(fade, l2):
        return pairs(fade) + pairs(fade).T + np.diag(np.bincount(signals.training.rows.items) + l2)

    def ease(gram):
        return np.eye(len(gram)) - np.linalg.inv(gram) / np.linalg.inv(gram).diagonal()

    def lift(counts, prior):
        expected = np.outer(counts.sum(1), counts.sum(0)) / (counts.sum() + prior)
        return np.log((counts + prior) / (expected + prior))

    return [
        ease(gram(1, 500)),
        lift(pairs(1) + pairs(1).T, 1),
        ease(gram(0.95, 400)),
        np.linalg.solve(gram(0.95, 400), pairs(0.95) - pairs(0.85)),
        np.log((pairs(0.85) + 1) / (pairs(0.85).T + 1)),
        ease(gram(0.75, 150)),
        np.linalg.solve(gram(0.75, 150), pairs(0.75)),
        lift(pairs(0.75) + pairs(0.75).T / 2, 0.4),
    ]


def naive_votes(sequences, query, n_items):
    items, clock, times, _ = query
    recency, total = np.zeros(n_items), np.zeros((n_items, votes.N_CHANNELS))
    recency[items] = 0.75 ** (clock[-1] - clock)
    kinds, past, ahead, behind, forward, backward = votes._CHANNELS
    for item, age in zip(items, clock[-1] - clock, strict=True):
        places = [(other, at) for other in sequences for at in np.flatnonzero(other[0] == item)]
        for (met, ticks, when, _), at in places:
            near = np.array([k for k in range(len(met)) if 0 < abs(k - at) <= 8], int)
            overlaps = recency[met[near]] * 0.85 ** abs(ticks[near] - ticks[at])
            overlap, days = overlaps.sum(), abs(when[at] - times[-1]) / 86400
            weightings = [
                1,
                (0.3 + overlap) ** 3,
                (0.5 + overlap) ** 6,
                (0.3 + overlaps[near < at].sum()) ** 3,
                ((np.isin(met[near], items).sum() + 1) / (len(near) + 5)) ** 3,
                3 / (3 + days),
                (0.3 + overlap) ** 3 * 10 / (10 + days),
            ]
            weight = np.take(weightings, kinds.astype(int)) * past**age * (len(places) + 5) ** -0.3
            for k in near:
                side, fade = (forward, ahead) if k > at else (backward, behind)
                total[met[k]] += weight * side * fade ** abs(ticks[k] - ticks[at])
    return total


def spread_out():
    """Ties, and gaps of days. Few enough rows that every place of every item is visited."""
    train = crowded(1)
    train = train.subset(np.random.default_rng(0).random(len(train)) < 0.7)
    return replace(train, times=train.times * 40_000)


def test_the_matrices_equal_their_equations():
    train = spread_out()
    signals = signals_of(train)
    for found, wanted in zip(signals.weights, naive_matrices(train, signals), strict=True):
        assert found == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("max_items", [100, 10])
def test_the_signals_equal_naive_sums(max_items):
    train = spread_out()
    signals = signals_of(train, max_items=max_items)
    sequences, n_dense = list(sequences_of(train, signals)), signals.weights.shape[1]
    found = signals.candidates(everyone(train).history, None, EVEN_BLEND)
    for query, listed, values in list(zip(sequences, found.items, found.values, strict=False))[::5]:
        items, clock, times, ratings = query
        wanted = np.zeros((train.n_items, N_SIGNALS))
        for k, (matrix, fade, rated) in enumerate(regressions._SIGNALS):
            left = fade ** (clock[-1] - clock)
            left = (left * (left > 0.005) * (ratings if rated else 1))[items < n_dense]
            wanted[:n_dense, k] = left @ signals.weights[matrix, items[items < n_dense]]
        wanted[:n_dense, k + 1 : k + 4] = np.expm1(signals.training.item_features[:n_dense, :3])
        wanted[:, k + 4 :] = naive_votes(sequences, query, train.n_items)
        wanted[items] = 0
        wanted /= np.sqrt((wanted**2).sum(axis=0) + 1e-10)
        values, listed = values[listed >= 0], listed[listed >= 0]
        assert sorted(listed) == np.flatnonzero(wanted.any(axis=1)).tolist()
        assert values[:, :N_SIGNALS] == pytest.approx(wanted[listed], abs=1e-4)
        assert values[:, N_SIGNALS] == pytest.approx(wanted[listed] @ EVEN_BLEND, abs=1e-4)
        for item, gap in zip(listed, values[:, N_SIGNALS + 1], strict=True):
            gaps = times[-1] - train.times[signals.training.rows.items == item]
            assert gap == min(gaps[gaps > 0], default=1e9)


def test_a_query_that_carries_on_from_another_gets_the_same_signals():
    train = spread_out()
    signals = signals_of(train)
    history = replace(everyone(train).history, first=np.zeros(4, int), stop=np.array([2, 3, 6, 4]))
    carried = signals.candidates(history, None, EVEN_BLEND)
    alone = signals.candidates(history, None, EVEN_BLEND, np.zeros((4, train.n_items), np.float32))
    assert np.array_equal(carried.items, alone.items)
    assert carried.values == pytest.approx(alone.values, abs=0.01)


def test_the_gradient_equals_finite_differences():
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.1, network.N_WEIGHTS).astype(np.float32)
    inputs = (random.normal(0, 20, shape) for shape in [(3, 5, N_FEATURES), (3, N_CONTEXT)])
    parts = [*inputs, random.normal(size=(3, 5)), random.random((3, 5))]
    batch = network.Examples(*(part.astype(np.float32) for part in parts))

    def loss(weights):
        entry, context_entry, gates, middle = network.layers_of(weights)
        gate = (batch.context @ context_entry / 20).clip(0) @ gates[:-1] + gates[-1]
        bias1, out1, bias2, out2 = np.split(gate[:, None], [64, 128, 160], axis=2)
        first = (batch.features @ entry / 20 + bias1).clip(0)
        scores = (first * out1).sum(2) + ((first @ middle + bias2).clip(0) * out2).sum(2)
        chances = np.exp(scores + batch.offsets)
        return -(batch.targets * np.log(chances / chances.sum(1, keepdims=True))).sum()

    slopes = network.gradient(network.layers_of(weights), batch)
    for step in random.normal(0, 1e-7, (5, network.N_WEIGHTS)):
        assert loss(weights + step) - loss(weights - step) == pytest.approx(2 * slopes @ step, 1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_every_target_is_hidden_from_its_signals_and_its_history(kind):
    train = crowded(2)
    folds = folds_of(train, context_of(kind))
    assert folds
    for held, history, ends in folds:
        hidden = set(zip(train.users[held], train.items[held], strict=True))
        for first, stop, end in zip(history.first, history.stop, ends, strict=True):
            assert first < stop < end and len(set(history.users[first:end])) == 1
            assert {(history.users[first], item) for item in history.items[stop:end]} <= hidden
            assert kind != "last" or end == stop + 1
            if kind in KINDS[:3]:
                assert history.times[stop - 1] <= history.times[stop:end].min()
        assert kind != "global-time" or train.times[~held].max() < train.times[held].min()


def walks(n_users, seed=0, length=9, n_items=300):
    """Each user mostly steps along one cycle of the items, now and then jumping."""
    cycle, random = np.random.default_rng(9).permutation(n_items), np.random.default_rng(seed)
    steps = np.where(random.random((n_users, length)) < 0.2, 31, 1).cumsum(axis=1)
    items = cycle[(random.integers(n_items, size=(n_users, 1)) + steps) % n_items]
    return ratings_of((user, item, 1, 60 * k) for (user, k), item in np.ndenumerate(items))


def hit_rate(scorer, ratings, times=True):
    """The share of users whose last item heads their list."""
    queries = everyone(ratings)
    history = replace(queries.history, stop=queries.history.stop - 1)
    history = history if times else replace(history, times=None)
    scores = scorer.score_items(replace(queries, history=history))
    for user, (first, stop) in enumerate(zip(history.first, history.stop, strict=True)):
        scores[user, ratings.items[first:stop]] = -np.inf
    return np.mean(scores.argmax(axis=1) == ratings.items[history.stop])


@pytest.mark.parametrize("max_items", [300, 5])
def test_a_planted_order_is_learnt_and_serves_new_users(max_items):
    train, strangers = walks(400), walks(400, seed=1)
    assert np.array_equal(train.item_ids, strangers.item_ids)
    scorer = Sequence(max_items=max_items, n_networks=1).fit(train, context_of("last"))
    assert hit_rate(Ease().fit(train, Context()), strangers) < 0.6
    assert hit_rate(scorer, strangers) > 0.75  # No model can pass 0.8 but by chance.
    assert hit_rate(scorer, strangers, times=False) > 0.75
    assert {*np.argsort(-scorer.similar_items(train.items[4]))[:6]} & {*train.items[[3, 5]]}


def test_with_nothing_to_learn_the_lists_stay_near_the_most_popular():
    chances = 1 / (np.arange(300) + 20)
    draws = np.random.default_rng(0).choice(300, (1500, 3), p=chances / chances.sum())
    train = ratings_of({(user, item, 1) for (user, _), item in np.ndenumerate(draws)})
    history = replace(everyone(train).history, first=train.starts[:200], stop=train.starts[1:201])
    queries = ListQueries(np.arange(200, dtype=np.int32), None, history)

    def worth(model):
        scores = model.fit(train, Context()).score_items(queries)
        scores[history.positions()[0], history.compacted().items] = -np.inf
        return chances[train.item_ids.astype(int)][np.argsort(-scores)[:, :10]].sum()

    assert worth(Sequence(n_networks=1)) > 0.9 * worth(Popular())


def test_sampled_candidates_stand_for_them_all():
    train = walks(300)
    signals = signals_of(train)
    found = signals.candidates(everyone(train).history, None, EVEN_BLEND)
    targets = (found.values[..., N_SIGNALS].argmax(1)[:, None] == np.arange(200)) * 1.0
    examples = sampled(signals, found, targets, 32, np.random.default_rng(0))
    assert (examples.targets.sum(axis=1) == 1).all()
    weights = np.exp(examples.offsets - 1.5 * examples.features[..., N_SIGNALS].astype(float))
    assert weights.sum(axis=1).mean() == pytest.approx(200, rel=0.04)


@pytest.mark.parametrize("kind", KINDS[:4])
def test_odd_queries_get_finite_scores_that_survive_saving(kind):
    train, steps = crowded(3), []
    context = context_of(kind, query_time=True, relevant=4, on_step=lambda *s: steps.append(s))
    scorer = Sequence(n_epochs=1).fit(train, context)
    assert steps and all(0 <= done <= total for done, total in steps)
    queries = everyone(train)
    odd = replace(queries.history, times=train.times[::-1] * 1e15, values=train.values * -1e30)
    queries = ListQueries(queries.users, np.linspace(-1e18, 1e18, train.n_users), odd)
    scores = scorer.score_items(queries)
    assert np.isfinite(scores).all()
    assert np.array_equal(Sequence.restore(scorer.to_arrays(), train).score_items(queries), scores)
