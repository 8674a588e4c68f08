"""The fitted Bayesian model, on synthetic ratings with planted parameters."""

import io
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from rlsvdpp.config.data import DataConfig
from rlsvdpp.config.schema import SplitConfig
from rlsvdpp.datasets.ratings import Pairs, canonical_ratings
from rlsvdpp.datasets.sources import load_ratings
from rlsvdpp.datasets.splits import cut_validation
from rlsvdpp.models.bayes.estimator import Bayes
from rlsvdpp.models.bayes.fitting import fit_bayes, memory_needed
from rlsvdpp.models.bayes.model import BayesModel

DAY = 86_400


def fit(train, seed=0, threads=1, on_step=lambda done, total: None, **settings):
    return fit_bayes(train, Bayes(**{"n_sweeps": 40} | settings), seed, threads, on_step)


def ratings_of(users, items, values, times=None):
    names = [[str(k) for k in range(np.max(codes) + 1)] for codes in (users, items)]
    return canonical_ratings(np.array(users), np.array(items), np.array(values), times, *names)


def rmse(left, right):
    return np.sqrt(np.mean((left - right) ** 2))


@pytest.fixture(scope="module")
def world():
    """300 users rate 150 items in three sessions each, with three factors and uneven noise."""
    rng = np.random.default_rng(0)
    tastes, traits = rng.normal(0, 0.6, (300, 3)), rng.normal(0, 0.6, (150, 3))
    user_bias, item_bias = rng.normal(0, 0.4, 300), rng.normal(0, 0.4, 150)
    users, items = np.indices((300, 150), np.int32).reshape(2, -1)
    session = rng.integers(0, 3, len(users))
    starts = rng.uniform(0, 1000 * DAY, (300, 3)).round()
    times = starts[users, session] + rng.integers(0, 100, len(users))
    shifts = rng.normal(0, 0.5, (300, 3))
    shift = (shifts - shifts.mean(1, keepdims=True))[users, session]
    steady = 3 + user_bias[users] + item_bias[items] + (tastes[users] * traits[items]).sum(1)
    noise = np.where(users % 2, 0.6, 0.3)
    values = steady + shift + noise * rng.normal(size=len(users))
    seen = rng.random(len(users)) < 0.5
    return SimpleNamespace(
        train=ratings_of(users[seen], items[seen], values[seen], times[seen]),
        pairs=Pairs(users[~seen], items[~seen], times[~seen]),
        values=values[~seen],
        truth=(steady + shift)[~seen],
        shift=shift[~seen],
        noise=noise[~seen],
        traits=traits,
        user_bias=user_bias,
    )


@pytest.fixture(scope="module")
def plain(world):
    return fit(world.train, n_factors=6, n_sweeps=80, n_neighbours=0)


def in_stars(values):
    """Five levels of uneven widths."""
    return 1.0 + np.searchsorted([1.5, 2.0, 3.2, 3.6], values)


@pytest.fixture(scope="module")
def stars(world):
    return replace(world.train, values=in_stars(world.train.values))


@pytest.fixture(scope="module")
def model(stars):
    return fit(stars, n_factors=6, n_neighbours=20)


def test_planted_factors_are_recovered(world, plain):
    assert rmse(plain.score(world.pairs), world.truth) < 0.2
    strongest = np.linalg.svd(plain.item_factors, full_matrices=False)[0][:, :3]
    traits = world.traits - world.traits.mean(0)
    assert np.linalg.norm(strongest.T @ traits) > 0.97 * np.linalg.norm(traits)
    assert np.corrcoef(plain.user_bias, world.user_bias)[0, 1] > 0.9


def test_planted_time_varying_biases_are_recovered(world, plain):
    shifts = plain.score(world.pairs) - plain.score(replace(world.pairs, times=None))
    assert np.corrcoef(shifts, world.shift)[0, 1] > 0.9
    timeless = fit(replace(world.train, times=None), n_factors=6, n_neighbours=0)
    assert rmse(timeless.score(world.pairs), world.truth) == pytest.approx(
        world.shift.std(), rel=0.2
    )


def test_planted_calendar_effects_are_recovered():
    rng = np.random.default_rng(1)
    users, items = np.indices((600, 20), np.int32).reshape(2, -1)
    days = rng.integers(0, 180, len(users))
    of_day, of_season = rng.normal(0, 0.4, 180), rng.normal(0, 0.4, (20, 2))
    truth = of_day[days] + of_season[items, days // 90]
    values, times = truth + rng.normal(0, 0.4, len(truth)), days * float(DAY)
    model = fit(ratings_of(users, items, values, times), n_neighbours=0, n_factors=2)
    assert rmse(model.score(Pairs(np.full_like(users, -1), items, times)), truth) < 0.1


def test_planted_noise_levels_are_recovered(world, plain):
    stds = plain.predictive_std(world.pairs)
    for level in (0.3, 0.6):
        errors = (plain.score(world.pairs) - world.values)[world.noise == level]
        assert stds[world.noise == level].mean() == pytest.approx(errors.std(), rel=0.15)
        assert errors.std() == pytest.approx(level, rel=0.2)


def test_star_ratings_come_near_the_best_possible_and_intervals_cover(world, model):
    noise = np.random.default_rng(2).normal(size=(100, 1)) * world.noise
    best = in_stars(world.truth + np.vstack([noise, -noise])).mean(0)
    scores, values = model.score(world.pairs), in_stars(world.values)
    assert rmse(scores, values) < 1.1 * rmse(best, values)
    assert 0.87 < np.mean(abs(scores - values) < 1.645 * model.predictive_std(world.pairs)) < 0.93


def test_neighbours_find_sequels_that_the_factors_cannot_hold():
    rng = np.random.default_rng(3)
    users, series = np.nonzero(rng.random((500, 100)) < 0.1)
    liking = rng.normal(size=len(users)).repeat(3)
    items = (3 * series[:, None] + np.arange(3)).ravel()
    ratings = ratings_of(users.repeat(3), items, liking + rng.normal(0, 0.5, len(items)))
    split = cut_validation(ratings, SplitConfig(), 0)
    without, with_them = (
        rmse(
            fit(split.train, n_factors=4, n_neighbours=n).score(split.queries),
            split.held_out.values,
        )
        for n in (0, 10)
    )
    assert with_them < 0.85 * without


def test_the_result_depends_on_the_seed_and_not_on_the_threads(world, stars):
    one, three, other_seed = (
        fit(stars, seed, threads, n_sweeps=3).score(world.pairs)
        for seed, threads in [(0, 1), (0, 3), (1, 1)]
    )
    assert np.array_equal(one, three)
    assert not np.array_equal(one, other_seed)


def test_the_stored_form_predicts_identically(world, model):
    stream = io.BytesIO()
    np.savez(stream, **model.to_arrays())
    stream.seek(0)
    loaded = BayesModel(np.load(stream, allow_pickle=False))
    assert np.array_equal(loaded.score(world.pairs), model.score(world.pairs))
    assert np.array_equal(loaded.predictive_std(world.pairs), model.predictive_std(world.pairs))


@pytest.mark.parametrize("count", [0, 1, 7, 100_000])
def test_a_score_does_not_depend_on_the_other_pairs(world, model, count):
    pairs = world.pairs
    rows = np.random.default_rng(count).integers(0, len(pairs.users), count)
    some = Pairs(pairs.users[rows], pairs.items[rows], pairs.times[rows])
    assert np.array_equal(model.score(some), model.score(pairs)[rows])


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("name", ["model", "plain"])
def test_all_items_agree_with_single_pairs(world, request, name, timed):
    model, users = request.getfixturevalue(name), np.array([5, -1, 0], np.int32)
    times = world.train.times[world.train.starts[[5, 1, 0]]] + 1 if timed else None
    items = np.tile(np.arange(150, dtype=np.int32), 3)
    pairs = Pairs(users.repeat(150), items, times.repeat(150) if timed else None)
    scores = model.score_all_items(users, times)
    np.testing.assert_allclose(scores.ravel(), model.score(pairs), atol=1e-4)
    unsure = model.uncertainty_all_items(users, times)
    assert (unsure > 0).all()
    assert (unsure.ravel() < model.predictive_std(pairs) * 1.2).all()
    assert unsure[1].mean() > 1.4 * unsure[[0, 2]].mean(), "an unknown user is the least certain"


def test_all_items_are_the_same_for_many_users_at_once(world, model):
    rows = np.arange(0, 20_000, 20)
    users, times = world.pairs.users[rows], world.pairs.times[rows]
    scores = model.score_all_items(users, times)[np.arange(len(rows)), world.pairs.items[rows]]
    np.testing.assert_allclose(scores, model.score(world.pairs)[rows], atol=1e-4)


def test_unknown_ids_are_scored_as_average_ones(world, plain):
    users, items = np.arange(300, dtype=np.int32), np.arange(150, dtype=np.int32)
    table = plain.score_all_items(users, None)
    new_user = plain.score(Pairs(np.full_like(items, -1), items, None))
    new_item = plain.score(Pairs(users, np.full_like(users, -1), None))
    np.testing.assert_allclose(new_user, table.mean(0), atol=0.02)
    np.testing.assert_allclose(new_item, table.mean(1), atol=1e-3)


@pytest.mark.parametrize("kind", [in_stars, np.array])
def test_the_rating_scale_changes_nothing_but_the_scale(world, kind):
    values = kind(world.train.values)
    usual, large = (
        fit(replace(world.train, values=scaled), n_sweeps=4, n_factors=3)
        for scaled in (values, 1000 * values - 7e6)
    )
    pairs = world.pairs
    assert rmse((large.score(pairs) + 7e6) / 1000, usual.score(pairs)) < 1e-3
    assert rmse(large.predictive_std(pairs) / 1000, usual.predictive_std(pairs)) < 1e-3


@pytest.mark.parametrize("values", [[4], [3, 3, 3], [0.1] * 3000, [0, 1], [1, 2, 5] * 900])
@pytest.mark.parametrize("shape", ["one user", "one item", "no overlap"])
def test_degenerate_ratings_give_scores_within_their_range(values, shape):
    distinct, same = np.arange(len(values)), np.zeros(len(values), int)
    users, items = (
        same if shape == "one user" else distinct,
        same if shape == "one item" else distinct,
    )
    model = fit(ratings_of(users, items, values, same.astype(float)), n_sweeps=2, n_neighbours=4)
    model.check(users.max() + 1, items.max() + 1)
    pairs = Pairs(
        *np.array([[0, 0, -1, -1], [0, -1, 0, -1]], np.int32), np.array([0, -1e18, 1e18, 5])
    )
    margin = 1e-9 + 0.05 * np.ptp(values)
    assert (
        abs(model.score(pairs) - np.clip(model.score(pairs), min(values), max(values))) < margin
    ).all()
    assert np.isfinite(model.predictive_std(pairs)).all()


def test_very_sparse_noise_is_not_mistaken_for_signal():
    rng = np.random.default_rng(4)
    users, items = np.arange(3000).repeat(3), rng.integers(0, 2500, 9000)
    ratings = ratings_of(
        users, items, rng.choice([1, 2, 3, 4, 5], 9000, p=[0.3, 0.03, 0.03, 0.04, 0.6])
    )
    split = cut_validation(ratings.without_repeats(), SplitConfig(), 0)
    scores, values = fit(split.train).score(split.queries), split.held_out.values
    assert rmse(scores, values) < 1.02 * values.std()


def test_progress_counts_every_sweep_and_can_cancel(stars):
    steps = []
    fit(stars, n_sweeps=2, on_step=lambda *step: steps.append(step))
    assert steps == [(done, 12) for done in range(1, 13)], "five pilots, then the main run"

    def cancel(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(stars, threads=2, on_step=cancel)


def test_the_memory_estimate_covers_the_peak(stars, model):
    tracemalloc.start()
    fit(stars, n_sweeps=4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < memory_needed(len(stars), stars.n_users, stars.n_items, Bayes()) < 5 * peak


def test_movielens_100k_validation_part(real_data):
    ratings = load_ratings(DataConfig(source="ml-100k/u1.base"), real_data).ratings
    split = cut_validation(ratings, SplitConfig(validation_fraction=0.1), 0)
    model = fit(split.train)
    errors = model.score(split.queries) - split.held_out.values
    assert rmse(errors, 0) < 0.87
    assert 0.87 < np.mean(abs(errors) < 1.645 * model.predictive_std(split.queries)) < 0.93
