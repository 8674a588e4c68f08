"""From a latent score to a rating: an ordered probit with cut points for each user."""

import math
from statistics import NormalDist

import numpy as np

from rlsvdpp.models.bayes.tails import bin_tops, is_long_tailed
from rlsvdpp.models.bayes.variates import exponentials, normals, uniforms
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices
from rlsvdpp.runtime.compiled import kernel, reordering_kernel

MAX_LEVELS = 21
"""Ratings with more distinct values are binned, or are their own latent scores."""
SPREAD = 1.1
"""The latent scores' standard deviation, for which the priors are made."""
_GAP_PRECISION = 16.0


@reordering_kernel
def draw_latents(
    latents: Array,
    levels: Array,
    edges: Array,
    starts: Indices,
    residuals: Array,
    weights: Array,
    depths: Array,
    places: Array,
) -> None:
    """One slice-sampling step on each truncated normal, from Exp(1) depths and uniform places."""
    for user in range(len(edges)):
        for row in range(np.uint64(starts[user]), np.uint64(starts[user + 1])):
            k, level, error = row - np.uint64(starts[0]), levels[row], residuals[row]
            score = latents[row] - error
            reach = np.sqrt(error * error + np.float32(2) * depths[k] / weights[row])
            low = max(edges[user, level] - score, -reach)
            high = min(edges[user, level + np.uint8(1)] - score, reach)
            residuals[row] = low + (high - low) * places[k]
            latents[row] = score + residuals[row]


@reordering_kernel
def draw_gaps(
    latents: Array,
    levels: Array,
    edges: Array,
    anchor: int,
    means: Floats,
    precisions: Floats,
    starts: Indices,
    residuals: Array,
    weights: Array,
    noise: Array,
    depths: Array,
) -> None:
    """One Metropolis step on the log width of each user's inner levels.

    The latents stretch with their level and those beyond it shift, away from edges[:, anchor].
    Holding them still would pin each cut point between its two nearest latents.
    """
    zero, one, squares = np.float32(0), np.float32(1), np.exp(2 * means)
    for user in range(len(edges)):
        first, last = np.uint64(starts[user]), np.uint64(starts[user + 1])
        for k in range(len(means)):
            level = k + 1
            low, gap = edges[user, level], edges[user, level + 1] - edges[user, level]
            below = np.float32(level < anchor)
            count, slope, curve, inverse = zero, zero, zero, one / gap
            for row in range(first, last):
                share = min(max((latents[row] - low) * inverse, zero), one) - below
                count += np.float32(levels[row] == level)
                slope += weights[row] * share * residuals[row]
                curve += weights[row] * share * share
            step = 2 * noise[user, k] / np.sqrt(count + curve * squares[k] + precisions[k])
            change = np.float32(gap * (np.exp(step) - 1))
            gain = count * step - change * (slope + curve * change / 2)
            gain -= precisions[k] * step * (np.log(gap) - means[k] + step / 2)
            if gain < -depths[user, k] or gap + change < 1e-4:
                continue
            for row in range(first, last):
                share = min(max((latents[row] - low) * inverse, zero), one) - below
                latents[row] += share * change
                residuals[row] += share * change
            for edge in range(edges.shape[1]):
                edges[user, edge] += (np.float32(edge > level) - below) * change


def level_tops(values: Floats) -> Floats | None:
    """The highest rating of each level, or None where Gaussian noise suits the ratings."""
    distinct = np.unique(values)
    if len(distinct) <= MAX_LEVELS:
        return distinct if len(distinct) > 1 else None
    return bin_tops(values) if is_long_tailed(values) else None


class OrderedLevels:
    """A rating has level l when edges[user, l] < latent ≤ edges[user, l + 1].

    A level's value is the mean of its ratings. Bins are too many for cut points of a user's own.
    """

    def __init__(self, values: Floats, tops: Floats, n_users: int) -> None:
        self.levels = np.searchsorted(tops, values).astype(np.uint8)
        below = np.bincount(self.levels, tops[self.levels] - values)
        self.values = tops - below / np.bincount(self.levels)
        self._per_user = not below.any()
        shares = np.bincount(self.levels) / len(values)
        ends, normal = np.cumsum(shares), NormalDist(0, SPREAD)
        cuts = np.array([normal.inv_cdf(end) for end in ends[:-1]])
        middles = np.array([normal.inv_cdf(middle) for middle in ends - shares / 2], np.float32)
        self.latents = middles[self.levels]
        self.edges = np.tile(np.array([-np.inf, *cuts, np.inf], np.float32), (n_users, 1))
        self.anchor = int(np.abs(cuts).argmin()) + 1
        self.means = np.log(np.diff(cuts))
        self.precisions = np.full(len(self.means), _GAP_PRECISION)
        self._first_means = self.means

    def draw_shard(
        self,
        users: slice,
        starts: Indices,
        residuals: Array,
        weights: Array,
        rng: np.random.Generator,
    ) -> None:
        edges, count = self.edges[users], starts[-1] - starts[0]
        draw_latents(
            self.latents, self.levels, edges, starts, residuals, weights,
            exponentials(rng, count), uniforms(rng, count),
        )  # fmt: skip
        if not self._per_user:
            return
        shape = (len(edges), len(self.means))
        draw_gaps(
            self.latents, self.levels, edges, self.anchor, self.means, self.precisions, starts,
            residuals, weights, normals(rng, shape),
            exponentials(rng, shape),
        )  # fmt: skip

    def draw_prior(self, rng: np.random.Generator) -> None:
        if not self._per_user:
            return
        logs = np.log(np.diff(self.edges[:, 1:-1].T.copy(), axis=0)).astype(np.float64)
        precision = len(self.edges) * self.precisions + _GAP_PRECISION
        pull = logs.sum(axis=1) * self.precisions + _GAP_PRECISION * self._first_means
        self.means = rng.normal(pull / precision, precision**-0.5)
        squares = np.square(logs - self.means[:, None]).sum(axis=1)
        self.precisions = rng.gamma(2 + len(self.edges) / 2, 2 / (4 / _GAP_PRECISION + squares))


@kernel
def rating_moments(
    scores: Array, spreads: Array, users: Codes, cuts: Array, values: Floats, means: Floats,
    stds: Floats,
) -> None:  # fmt: skip
    """The rating's mean and standard deviation, where the latent is N(score, spread²)."""
    for row in range(len(scores)):
        mean = square = 0.0
        for k in range(cuts.shape[1]):
            distance = (cuts[users[row], k] - scores[row]) / spreads[row]
            rise = (values[k + 1] - values[k]) * math.erfc(distance * math.sqrt(0.5)) / 2
            mean += rise
            square += rise * (values[k + 1] + values[k] - 2 * values[0])
        means[row] = values[0] + mean
        stds[row] = math.sqrt(max(square - mean * mean, 0.0))


@kernel
def rating_slopes(
    scores: Array, spreads: Array, users: Codes, cuts: Array, values: Floats, slopes: Floats
) -> None:
    """How fast the rating's mean rises with the score."""
    for row in range(len(scores)):
        slope = 0.0
        for k in range(cuts.shape[1]):
            distance = (cuts[users[row], k] - scores[row]) / spreads[row]
            slope += (values[k + 1] - values[k]) * math.exp(-distance * distance / 2)
        slopes[row] = slope / (spreads[row] * math.sqrt(2 * math.pi))
