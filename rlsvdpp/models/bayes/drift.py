"""Time-varying user biases: Gauss-Markov chains over the moments at which the user rated.

A chain has variance 1, and correlation exp(−(gap/span)^power) between neighbouring moments.
"""

from dataclasses import dataclass

import numpy as np

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.bayes.layout import subtract
from rlsvdpp.models.bayes.variates import normals
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices
from rlsvdpp.runtime.compiled import kernel, reordering_kernel

CHAINS = ((3.0, 1.0), (3000.0, 0.5), (3e7, 0.4))
"""The (span in seconds, power) of each chain: a page of ratings, a session, and the long run."""
TRACKS = 8
"""Users filtered side by side, since one user's recurrence cannot be vectorised."""
_PRIOR_SIZE = 0.15


def correlations(gaps: Floats) -> Array:
    """Shape (chains, gaps)."""
    short = np.minimum(gaps, 1e30).astype(np.float32)
    distances = np.stack([(short / span) ** power for span, power in CHAINS])
    # Tiny correlations become 0, since subnormal floats are very slow. A chain needs them below 1.
    return np.exp(-distances.clip(1e-5, 12)) * (distances < 12)


@kernel
def _search(first: Indices, last: Indices, times: Floats, asked: Floats, found: Indices) -> None:
    for query in range(len(asked)):
        low, high = first[query], last[query]
        while low < high:
            middle = (low + high) // 2
            if times[middle] <= asked[query]:
                low = middle + 1
            else:
                high = middle
        found[query] = low


@dataclass(frozen=True)
class Surroundings:
    """Where queries fall among their users' moments."""

    later: Indices
    """The first moment after the query."""
    back: Floats
    on: Floats
    """The gaps to the user's moment at or before the query, and after it; inf for none."""
    n_earlier: Indices
    """The user's training ratings at strictly earlier times."""


@dataclass(frozen=True)
class Moments:
    """User u rated at the distinct, rising times[starts[u]:starts[u + 1]]."""

    starts: Indices
    times: Floats
    row_starts: Indices
    """Moment m holds the training rows row_starts[m]:row_starts[m + 1]."""

    def around(self, users: Codes, times: Floats) -> Surroundings:
        # An unknown user gets an empty range of moments.
        first, last = self.starts[np.maximum(users, 0)], self.starts[users + 1]
        later = np.empty(len(users), np.int64)
        _search(first, last, self.times, np.ascontiguousarray(times, np.float64), later)
        back = np.where(later > first, times - self.times[later - 1], np.inf)
        on = np.where(later < last, self.times.take(later, mode="clip") - times, np.inf)
        n_earlier = self.row_starts[later - (back == 0)] - self.row_starts[first]
        return Surroundings(later, back, on, n_earlier)


def moments_of(train: Ratings) -> Moments:
    assert train.times is not None
    is_first = np.diff(train.times, prepend=-np.inf) != 0
    is_first[train.starts[:-1]] = True
    rows = np.flatnonzero(is_first)
    return Moments(
        np.searchsorted(rows, train.starts), train.times[rows], np.append(rows, len(train))
    )


def user_bias_at(around: Surroundings, biases: Array, sizes: Array) -> tuple[Array, Array]:
    """The summed chains' mean between two moments, and the variance that the gaps add."""
    mean, variance = np.zeros((2, len(around.later)), np.float32)
    links = correlations(around.back), correlations(around.on)
    for bias, size, back, on in zip(biases, sizes, *links, strict=True):
        free = (1 - back**2) / (1 - (back * on) ** 2)
        mean += back * (1 - on**2 * free) * bias[around.later - 1]
        mean += on * free * bias.take(around.later, mode="clip")
        variance += size**2 * free * (1 - on**2)
    return mean, variance


@reordering_kernel
def draw_chains(
    chains: Array,
    sizes: Array,
    links: Array,
    slot_of: Codes,
    residuals: Array,
    weights: Array,
    noise: Array,
    work: Array,
) -> None:
    """Redraw each chain whole: filter forwards, sample backwards.

    links[c, m] ties slot m to slot m − TRACKS, and the first and last TRACKS slots are empty.
    Leaves each slot's summed weight in work[0] and weighted residual in work[1]. Spoils `noise`.
    """
    count, one, ahead = np.uint64(chains.shape[1] - TRACKS), np.float32(1), np.uint64(TRACKS)
    mass, pull, change, means, variances = work[0], work[1], work[2], work[3], work[4]
    for row in range(len(slot_of)):
        mass[np.uint32(slot_of[row])] += weights[row]
        pull[np.uint32(slot_of[row])] += weights[row] * residuals[row]
    for c in range(len(chains)):
        size, chain, link, normal = sizes[c], chains[c], links[c], noise[c]
        for m in range(count):
            pull[m] += mass[m] * size * chain[m]
            change[m] += size * chain[m]
        for m in range(count):
            n = m + ahead
            prior = one - link[n] * link[n] * (one - variances[m])
            shrink = one / (one + prior * mass[n] * size * size)
            means[n] = (link[n] * means[m] + prior * size * pull[n]) * shrink
            variances[n] = prior * shrink
        for m in range(count):
            tie = link[m + ahead]
            share = variances[m] / (one - tie * tie * (one - variances[m]))
            free = np.sqrt(share * (one - tie * tie)) * normal[m]
            chain[m], normal[m] = means[m] * (one - share * tie * tie) + free, share * tie
        for back in range(count):
            n = count - np.uint64(1) - back
            chain[n] += normal[n] * chain[n + ahead]
        for m in range(count):
            pull[m] -= mass[m] * size * chain[m]
            change[m] -= size * chain[m]
    for row in range(len(slot_of)):
        residuals[row] += change[np.uint32(slot_of[row])]


def slots_of(starts: Indices) -> Codes:
    """Each moment's slot, once runs of whole users are dealt into interleaved tracks."""
    moments = np.arange(starts[-1])
    edges = starts[np.searchsorted(starts, np.arange(TRACKS) * starts[-1] / TRACKS)]
    tracks = np.searchsorted(edges, moments, "right") - 1
    return ((moments - edges[tracks] + 1) * TRACKS + tracks).astype(np.int32)


class Drift:
    """b_u(t) = Σ_c sizes[c]·chain_c. A size mixes far faster as a slope than as a variance."""

    def __init__(self, moments: Moments, user_shards: list[slice]) -> None:
        self.moments = moments
        gaps = np.diff(moments.times, prepend=0.0)
        gaps[moments.starts[:-1]] = np.inf
        self._links, self._rows, self._slots, self._slot_of = [], [], [], []
        for shard in user_shards:
            first, last = moments.starts[shard.start], moments.starts[shard.stop]
            slots = slots_of(moments.starts[shard.start : shard.stop + 1] - first)
            links = np.zeros((len(CHAINS), slots.max() + 1 + TRACKS), np.float32)
            links[:, slots] = correlations(gaps[first:last])
            self._links.append(links)
            self._rows.append(slice(moments.row_starts[first], moments.row_starts[last]))
            self._slots.append(slots)
            self._slot_of.append(slots.repeat(np.diff(moments.row_starts[first : last + 1])))
        self._chains = [np.zeros_like(links) for links in self._links]
        self.sizes = np.full(len(CHAINS), _PRIOR_SIZE, np.float32)
        self._normal_equations = np.zeros((len(user_shards), len(CHAINS) + 1, len(CHAINS)))

    def draw_shard(
        self, shard: int, residuals: Array, weights: Array, rng: np.random.Generator
    ) -> None:
        chains, rows = self._chains[shard], self._rows[shard]
        work = np.zeros((5, chains.shape[1]), np.float32)
        draw_chains(
            chains, self.sizes, self._links[shard], self._slot_of[shard], residuals[rows],
            weights[rows], normals(rng, chains.shape), work,
        )  # fmt: skip
        self._normal_equations[shard, :-1] = np.einsum("cm,dm->cd", chains * work[0], chains)
        self._normal_equations[shard, -1] = np.einsum("cm,m->c", chains, work[1])

    def draw_sizes(self, residuals: Array, rng: np.random.Generator) -> None:
        """Follows `draw_shard` on every shard, with no change to the residuals in between."""
        sums, prior = self._normal_equations.sum(axis=0), _PRIOR_SIZE**-2
        root = np.linalg.cholesky(sums[:-1] + prior * np.eye(len(CHAINS)))
        forward = np.linalg.solve(root, sums[-1] - prior * self.sizes)
        noise = rng.standard_normal(len(CHAINS))
        step = np.linalg.solve(root.T, forward + noise).astype(np.float32)
        self.sizes = self.sizes + step
        for chains, rows, slot_of in zip(self._chains, self._rows, self._slot_of, strict=True):
            subtract(np.einsum("c,cm->m", step, chains), slot_of, residuals[rows])

    def slot_biases(self) -> Array:
        """Shape (chains, slots of all shards)."""
        return np.concatenate(self._chains, axis=1) * self.sizes[:, None]

    def by_moment(self, slot_biases: Array) -> Array:
        firsts = np.cumsum([0, *(chains.shape[1] for chains in self._chains[:-1])])
        return slot_biases.take(np.concatenate([*map(np.add, firsts, self._slots)]), axis=1)
