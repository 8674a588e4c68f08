"""Paired bootstrap resamples of users, and the intervals and tests that follow from them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import erfc, sqrt

import numpy as np

from rlsvdpp.runtime.arrays import Codes, Floats
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.seeds import random_stream

MIN_USERS = 10
_RESAMPLES = 1000
_RESAMPLES_PER_DRAW = 20


@dataclass(frozen=True)
class Resamples:
    values: Mapping[Hashable, Floats]
    """Each model's metric, averaged over folds, on each resample."""
    n_users: int

    def interval(self, model: Hashable, less: Hashable = None) -> tuple[float, float]:
        """The 95% percentile interval of a model's metric, or of its difference from another's."""
        values = self.values[model] - (0 if less is None else self.values[less])
        low, high = np.quantile(values, [0.025, 0.975])
        return float(low), float(high)

    def test(
        self, model: Hashable, less: Hashable, difference: float, extra_variance: float = 0
    ) -> tuple[float, float, float]:
        """A difference's interval and two-sided p-value, with variance that users do not show."""
        own = float((self.values[model] - self.values[less]).std())
        error = sqrt(own**2 + max(extra_variance, 0))
        low, high = (
            difference + (end - difference) * error / (own or 1)
            for end in self.interval(model, less)
        )
        return low, high, self._p_value(difference, error)

    def _p_value(self, difference: float, error: float) -> float:
        """From Student's t, since a count of resamples could not go below 0.001."""
        if error == 0:
            return float(difference == 0)
        # Wallace's (1959) normal approximation, since importing SciPy's would slow every run.
        df = self.n_users - 1
        squared = (difference / error) ** 2 * df / self.n_users
        z = (8 * df + 1) / (8 * df + 3) * sqrt(df * np.log1p(squared / df))
        return erfc(z / sqrt(2))


def resample(
    sums: Mapping[Hashable, Sequence[Floats]], counts: Sequence[Floats], power: float, seed: int
) -> Resamples | None:
    """From sums and counts for each fold and user. None where there are too few users.

    All folds and models share each resample, which pairs them.
    """
    present = np.any(counts, axis=0)
    if present.sum() < MIN_USERS:
        return None
    columns = np.array([*sums.values(), counts])[:, :, present]
    by_user = np.ascontiguousarray(columns.reshape(-1, columns.shape[2]).T)
    totals = np.zeros((_RESAMPLES, by_user.shape[1]))
    random = random_stream(seed, "bootstrap")
    for first in range(0, _RESAMPLES, _RESAMPLES_PER_DRAW):
        draws = random.integers(0, len(by_user), (_RESAMPLES_PER_DRAW, len(by_user)), np.int32)
        _add_drawn(by_user, draws, totals[first:])
    totals = totals.reshape(_RESAMPLES, *columns.shape[:2])
    values = ((totals[:, :-1] / np.maximum(totals[:, -1:], 1)) ** power).mean(axis=2)
    return Resamples(dict(zip(sums, values.T, strict=True)), len(by_user))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false claim, among them all, is at most their level."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).tolist()


@kernel
def _add_drawn(by_user: Floats, draws: Codes, totals: Floats) -> None:
    for resample in range(len(draws)):
        for k in range(draws.shape[1]):
            user = draws[resample, k]
            for column in range(by_user.shape[1]):
                totals[resample, column] += by_user[user, column]
