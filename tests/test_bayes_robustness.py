"""The Bayesian model on synthetic long-tailed ratings, on other scales, and from edited arrays."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from test_bayes import fit, ratings_of, rmse

from rlsvdpp.config.schema import SplitConfig
from rlsvdpp.datasets.ratings import Pairs
from rlsvdpp.datasets.splits import cut_validation
from rlsvdpp.datasets.synthetic import synthetic_ratings
from rlsvdpp.models.bayes.model import BayesModel
from rlsvdpp.models.bayes.posterior import section
from rlsvdpp.models.biases import fit_biases

# Each turns an item effect, a whole score and standard normal noise into values.
KINDS = {
    "plays": lambda item, score, noise, rng: 1 + rng.poisson(np.exp(score + noise)),
    "prices": lambda item, score, noise, rng: np.exp(3 + 2 * item + 0.1 * noise).round(2),
    "log-normal": lambda item, score, noise, rng: np.exp(score + 0.7 * noise),
    "pareto": lambda item, score, noise, rng: np.exp(score) * (1 + rng.pareto(1.5, len(score))),
    "losses": lambda item, score, noise, rng: score - rng.pareto(2.2, len(score)),
    "outliers": lambda item, score, noise, rng: np.where(noise > 2.9, 200, score + 0.6 * noise),
    "stars": lambda item, score, noise, rng: np.where(noise > 2.9, 99, (score + noise).round()),
}


def long_tailed(kind, seed, n_users, n_items, count):
    rng = np.random.default_rng(seed)
    users, items = np.divmod(rng.choice(n_users * n_items, count, replace=False), n_items)
    left, right = rng.normal(0, 0.5, (n_users, 3))[users], rng.normal(0, 0.5, (n_items, 3))[items]
    score = left[:, 0] + right[:, 0] + (left * right)[:, 1:].sum(1)
    values = KINDS[kind](right[:, 0], score, rng.normal(size=count), rng)
    return ratings_of(users, items, values, rng.uniform(0, 1e8, count).round())


@pytest.mark.parametrize(
    ("seed", "shape"), [(0, (150, 100, 8000)), (1, (600, 200, 6000)), (2, (80, 50, 2400))]
)
@pytest.mark.parametrize("kind", KINDS)
def test_long_tailed_values_are_predicted_no_worse_than_by_biases(kind, seed, shape):
    ratings = long_tailed(kind, seed, *shape)
    split = cut_validation(ratings, SplitConfig(validation_fraction=0.25), seed)
    scale = split.train.distinct_values[[0, -1]]
    bayes, biases = (
        rmse(model.score(split.queries).clip(*scale), split.held_out.values)
        for model in (fit(split.train, seed, n_factors=6, n_neighbours=16), fit_biases(split.train))
    )
    assert bayes <= biases


@pytest.mark.parametrize("kind", ["five stars", "plays"])
def test_rescaled_ratings_give_the_rescaled_error(kind):
    plays = kind == "plays"
    ratings = long_tailed(kind, 0, 100, 60, 3000) if plays else synthetic_ratings(100, 60, 30)
    split = cut_validation(ratings, SplitConfig(), 0)

    def error(factor, shift):
        model = fit(replace(split.train, values=factor * split.train.values + shift), n_sweeps=12)
        return rmse((model.score(split.queries) - shift) / factor, split.held_out.values)

    rescaled = [error(20, 0), error(1000, 50), error(0.001, 0)]
    assert rescaled == pytest.approx([error(1, 0)] * 3, rel=0.01)


def edited(array, rng):
    """The array with one random fault, or None for a missing one."""
    if rng.random() < 0.4:
        return [
            None, array[1:], array[..., :-1], array[:0], array[None], array[0], array.T, -array,
            array[::-1].copy(), np.asfortranarray(array), np.zeros_like(array), array.astype("U3"),
            np.concatenate([array, array]), array.astype(rng.choice(["f8", "i4", ">f4", "?"])),
        ][rng.integers(14)]  # fmt: skip
    if array.dtype.kind == "f":
        limits = np.finfo(array.dtype)
        choices = [np.nan, np.inf, -np.inf, 0, -1, 9e6, -9e6, limits.max, limits.tiny]
    else:
        choices = [-2, -1, 0, array.max() + 1, np.iinfo(array.dtype).max, np.iinfo(array.dtype).min]
    array = array.copy()
    array.flat[rng.choice([0, -1, rng.integers(array.size), slice(None)])] = rng.choice(choices)
    return array


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("source", ["version 1 file", "long tails", "continuous"])
def test_edited_arrays_are_refused_or_give_finite_predictions(source):
    if source == "version 1 file":
        arrays = section(
            np.load(Path(__file__).parent / "fixtures/v1-synthetic-bayes.npz"), "base."
        )
    else:
        train = long_tailed("plays", 0, 130, 30, 2500)
        if source == "continuous":
            train = replace(train, values=np.random.default_rng(0).normal(size=2500))
        arrays = fit(train, n_sweeps=4, n_neighbours=8).to_arrays()
    BayesModel(arrays).check(130, 30)
    for sizes in [(129, 30), (130, 31)]:
        with pytest.raises(ValueError, match="invalid"):
            BayesModel(arrays).check(*sizes)

    rng, refused = np.random.default_rng(0), 0
    users, items = np.indices((131, 31), np.int32).reshape(2, -1)[:, ::5].copy() - 1
    times = rng.choice(arrays["moments_times"], len(users)) + rng.integers(0, 2, len(users))
    for _ in range(500):
        name = rng.choice(list(arrays))
        changed = arrays | {name: edited(arrays[name], rng)}
        try:
            model = BayesModel({k: v for k, v in changed.items() if v is not None})
            model.check(130, 30)
        except (ValueError, KeyError, TypeError):
            refused += 1
            continue
        answers = [model.user_bias, model.item_factors, model.score(Pairs(users, items, times))]
        answers += [model.predictive_std(Pairs(users, items, times))]
        answers += [model.score_all_items(users[::50], times[::50])]
        answers += [model.uncertainty_all_items(users[::50], None)]
        assert all(np.isfinite(answer).all() for answer in answers), name
    assert 250 < refused < 480
