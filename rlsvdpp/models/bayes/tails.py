"""Long-tailed ratings, such as play counts and prices: bins for the probit, and a blend.

Gaussian noise with weights would discount the tail, and so predict the median, not the mean.
"""

from collections.abc import Mapping
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from rlsvdpp.datasets.ratings import Pairs, Ratings
from rlsvdpp.models.biases import fit_biases
from rlsvdpp.runtime.arrays import Array, Floats

_MAX_KURTOSIS = 4
"""A normal distribution has 3, as MovieLens roughly does."""
_BINS = 64


def is_long_tailed(values: Floats) -> bool:
    squares = np.square((values - values.mean()) / (values.std() or 1))
    return bool(np.square(squares).mean() > _MAX_KURTOSIS)


def winsorised(train: Ratings) -> Ratings:
    """The two extremes of each long tail are moved in to the third, so no one row rules the fit."""
    if not is_long_tailed(train.values):
        return train
    return replace(train, values=train.values.clip(*np.sort(train.values)[[2, -3]]))


def bin_tops(values: Floats) -> Floats:
    """Even steps of a normal score give narrow bins to the tails, where the large errors are."""
    reach = -NormalDist().inv_cdf(1 / len(values))
    shares = [*map(NormalDist().cdf, np.linspace(-reach, reach, _BINS - 1)), 1]
    return np.unique(np.quantile(values, shares, method="lower"))


def baseline_arrays(train: Ratings) -> dict[str, Array]:
    biases = fit_biases(train)
    return {
        "baseline_users": biases.mean + np.append(biases.user_bias, 0),
        "baseline_items": np.append(biases.item_bias, 0),
        "baseline_range": train.distinct_values[[0, -1]],
    }


def baseline_scores(arrays: Mapping[str, Array], pairs: Pairs) -> Floats:
    scores = arrays["baseline_users"][pairs.users] + arrays["baseline_items"][pairs.items]
    return scores.clip(*arrays["baseline_range"])


def baseline_share(gaps: Floats, errors: Floats) -> float:
    """The slope of held-out errors on the gaps to the baseline, from 0 to 1.

    A few rows can decide it, so it is shrunk towards a half by its own (sandwich) variance.
    """
    size = np.square(gaps).sum() + 1e-12
    slope = (gaps * errors).sum() / size
    variance = np.square(gaps * (errors - slope * gaps) / size).sum()
    return float(np.clip((slope + 0.5 * 12 * variance) / (1 + 12 * variance), 0, 1))
