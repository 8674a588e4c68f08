"""The whole fit: short pilot runs that weigh the neighbour terms, and then the main run."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from operator import call
from typing import TYPE_CHECKING

import numpy as np

from rlsvdpp.config.schema import SplitConfig
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.datasets.splits import cut_validation
from rlsvdpp.models.bayes.averages import Averages, most_windows
from rlsvdpp.models.bayes.model import BayesModel
from rlsvdpp.models.bayes.neighbours import MAX_ITEMS, Neighbours, find_neighbours, term_weights
from rlsvdpp.models.bayes.posterior import Posterior
from rlsvdpp.models.bayes.priors import N_BIASES
from rlsvdpp.models.bayes.response import SPREAD
from rlsvdpp.models.bayes.sampler import RunAll, Sampler
from rlsvdpp.models.bayes.tails import (
    baseline_arrays,
    baseline_scores,
    baseline_share,
    is_long_tailed,
    winsorised,
)
from rlsvdpp.models.bayes.vectors import LANE
from rlsvdpp.runtime.arrays import Array, Floats
from rlsvdpp.runtime.seeds import random_stream

if TYPE_CHECKING:
    from rlsvdpp.models.bayes.estimator import Bayes

_BURN_IN = 0.06
_MIN_BURN_IN = 6
_MOST_FACTORS = 46
_FACTORS_PER_RATING = 5
_PILOT_SHARE = 0.1
_MIN_PILOT_SWEEPS = 12
_PILOT_ROWS = 60_000
"""Held-out rows enough to weigh the terms. Smaller data get up to five pilots, of a fifth each."""
_MAX_PILOTS = 5
_MIN_RATINGS_FOR_NEIGHBOURS = 2000


def _factor_count(n_ratings: int, n_vectors: int, config: "Bayes") -> int:
    """Unless given: whole lanes of factors, and fewer where the vectors have few ratings each."""
    if config.n_factors is not None:
        return config.n_factors
    lanes = max(_FACTORS_PER_RATING * n_ratings // n_vectors // LANE, 1)
    return min(lanes * LANE - N_BIASES, _MOST_FACTORS)


def memory_needed(n_ratings: int, n_users: int, n_items: int, config: "Bayes") -> float:
    """The bytes that a fit takes at its peak, beyond the ratings themselves."""
    used = N_BIASES + _factor_count(n_ratings, n_users + n_items, config)
    n_numbers = -(-used // LANE) * LANE * (n_users + n_items)
    tied = min(n_items, MAX_ITEMS) if config.n_neighbours else 0
    neighbours = 10.0 * tied**2 + 60.0 * tied * min(config.n_neighbours, tied)
    return 200.0 * n_ratings + 4.0 * n_numbers * (10 + 3 * most_windows(n_numbers)) + neighbours


class _Fitter:
    def __init__(
        self,
        train: Ratings,
        config: "Bayes",
        seed: int,
        run_all: RunAll,
        on_step: Callable[[int, int], None],
    ) -> None:
        self._train, self._config, self._seed, self._run_all = train, config, seed, run_all
        self._n_factors = _factor_count(len(train), train.n_users + train.n_items, config)
        self._held_fraction = min(_PILOT_ROWS / len(train), 1 / _MAX_PILOTS)
        self._n_pilots, self._unit = 0, train.values.std() / SPREAD or 1
        self._blends = is_long_tailed(train.values)
        self._n_neighbours = config.n_neighbours * (len(train) >= _MIN_RATINGS_FOR_NEIGHBOURS)
        if self._n_neighbours or self._blends:
            self._n_pilots = min(round(_PILOT_ROWS / self._held_fraction / len(train)), _MAX_PILOTS)
        sweeps = config.n_sweeps
        self._pilot_sweeps = max(round(_PILOT_SHARE * sweeps), min(sweeps, _MIN_PILOT_SWEEPS))
        steps, total = count(1), sweeps + self._n_pilots * self._pilot_sweeps
        self._report_sweep = lambda: on_step(next(steps), total)

    def arrays(self) -> dict[str, Array]:
        pilots = [self._pilot(part) for part in range(self._n_pilots)]
        posterior = self._sample(self._train, self._config.n_sweeps, "main")
        arrays = dict(posterior.arrays)
        if not pilots:
            return arrays
        errors, gaps, terms = map(np.concatenate, zip(*pilots, strict=True))
        if self._blends:
            share = baseline_share(gaps, errors)
            arrays |= baseline_arrays(self._train) | {"baseline_share": np.array([share])}
            errors -= share * gaps
        if self._n_neighbours:
            neighbours = vars(self._neighbours(self._train, posterior))
            arrays |= {f"neighbours_{name}": array for name, array in neighbours.items()}
            arrays["term_weights"] = term_weights(terms, errors)
            arrays["term_limits"] = np.abs(terms).max(axis=0)
        return arrays

    def _sample(self, ratings: Ratings, n_sweeps: int, name: str | int) -> Posterior:
        sampler = Sampler(ratings, self._n_factors, random_stream(self._seed, "bayes", name))
        burn_in = max(round(_BURN_IN * n_sweeps), min(n_sweeps // 2, _MIN_BURN_IN))
        averages = Averages(sampler, n_sweeps - burn_in)
        for sweep in range(n_sweeps):
            sampler.sweep(self._run_all)
            if sweep >= burn_in:
                averages.add(sweep - burn_in)
            self._report_sweep()
        return Posterior(averages.arrays())

    def _neighbours(self, ratings: Ratings, posterior: Posterior) -> Neighbours:
        values = posterior.standardised(ratings.values)
        errors = values - posterior.standardised(BayesModel(posterior.arrays).score(ratings.pairs))
        return find_neighbours(ratings, values, errors, posterior.item_factors, self._n_neighbours)

    def _pilot(self, part: int) -> tuple[Floats, Floats, Array]:
        """A short run's errors on unseen training rows, its gaps to the baseline, and its terms.

        Errors on rows that it did see are too small, and tied to each other through the fit.
        """
        cut = SplitConfig(kind="random", validation_fraction=self._held_fraction)
        cut_seed = int(random_stream(self._seed, "bayes", "pilots").integers(2**32))
        split = cut_validation(self._train, cut, cut_seed, part)
        posterior = self._sample(split.train, self._pilot_sweeps, part)
        scores, gaps, terms = posterior.rating(split.queries)[0], np.empty(0), np.empty(0)
        if self._blends:
            gaps = baseline_scores(baseline_arrays(split.train), split.queries) - scores
        if self._n_neighbours:
            neighbours = self._neighbours(split.train, posterior)
            terms = neighbours.terms(split.queries, posterior.standardised(scores))
        return (split.held_out.values - scores) / self._unit, gaps / self._unit, terms


def fit_bayes(
    train: Ratings,
    config: "Bayes",
    seed: int,
    threads: int,
    on_step: Callable[[int, int], None],
) -> BayesModel:
    """The result depends on the seed, and not on the number of threads.

    `on_step(done, total)` follows each sweep, the pilots' included, and may raise to cancel.
    """
    with ThreadPoolExecutor(threads) as pool:

        def run_all(tasks: Iterable[Callable[[], None]]) -> None:
            list(pool.map(call, tasks) if threads > 1 else map(call, tasks))

        return BayesModel(_Fitter(winsorised(train), config, seed, run_all, on_step).arrays())
