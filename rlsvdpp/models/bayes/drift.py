"""Each user's mood: Gauss-Markov chains over the moments at which the user rated.

A chain has variance 1, and correlation exp(−(gap/span)^power) between neighbouring moments.
"""

from dataclasses import dataclass

import numpy as np

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices
from rlsvdpp.runtime.compiled import kernel, reordering_kernel

CHAINS = ((3.0, 1.0), (3000.0, 0.5), (3e7, 0.4))
"""The (span in seconds, power) of each chain."""
START_SIZE = 0.15


def correlations(gaps: Floats) -> Array:
    """Shape (chains, gaps)."""
    short = np.minimum(gaps, 1e30).astype(np.float32)
    return np.stack([np.exp(-((short / span) ** power)) for span, power in CHAINS])


@kernel
def _search(starts: Indices, times: Floats, users: Codes, asked: Floats, found: Indices) -> None:
    for query in range(len(users)):
        low, high = starts[users[query]], starts[users[query] + 1]
        while low < high:
            middle = (low + high) // 2
            if times[middle] <= asked[query]:
                low = middle + 1
            else:
                high = middle
        found[query] = low


@dataclass(frozen=True)
class Moments:
    """User u rated at the distinct, rising times[starts[u]:starts[u + 1]]."""

    starts: Indices
    times: Floats
    row_starts: Indices
    """Moment m holds the training rows row_starts[m]:row_starts[m + 1]."""

    def around(self, users: Codes, times: Floats) -> tuple[Indices, Floats, Floats]:
        """The first later moment, and the gaps back and on to the user's nearest (inf for none)."""
        known = np.maximum(users, 0)
        later = np.empty(len(users), np.int64)
        _search(self.starts, self.times, known, np.ascontiguousarray(times, np.float64), later)
        has_earlier = (users >= 0) & (later > self.starts[known])
        has_later = (users >= 0) & (later < self.starts[known + 1])
        back = np.where(has_earlier, times - self.times[later - 1], np.inf)
        on = np.where(has_later, self.times.take(later, mode="clip") - times, np.inf)
        return later, back, on


def moments_of(train: Ratings) -> Moments:
    assert train.times is not None
    is_first = np.diff(train.times, prepend=-np.inf) != 0
    is_first[train.starts[:-1]] = True
    rows = np.flatnonzero(is_first)
    return Moments(
        np.searchsorted(rows, train.starts), train.times[rows], np.append(rows, len(train))
    )


def mood_at(
    moments: Moments, moods: Array, sizes: Array, users: Codes, times: Floats
) -> tuple[Array, Array]:
    """The summed chains' mean between two moments, and the variance that the gaps add."""
    later, back, on = moments.around(users, times)
    mean, variance = np.zeros((2, len(users)), np.float32)
    for mood, size, a, b in zip(moods, sizes, correlations(back), correlations(on), strict=True):
        free_a, free_b, free = 1 - a * a, 1 - b * b, np.maximum(1 - (a * b) ** 2, 1e-12)
        from_later = b * free_a / free
        mean += a * (1 - b * from_later) * mood[later - 1]
        mean += from_later * mood.take(later, mode="clip")
        variance += size**2 * free_a * free_b / free
    return mean, variance


@reordering_kernel
def draw_chains(
    chains: Array,
    sizes: Array,
    links: Array,
    row_starts: Indices,
    residuals: Array,
    weights: Array,
    noise: Array,
    work: Array,
) -> None:
    """Redraw each chain whole: filter forwards, sample backwards. links[c, m] ties m to m − 1."""
    count, one = chains.shape[1], np.float32(1)
    mass, pull, before, means, variances = work[0], work[1], work[2], work[3], work[4]
    for m in range(count):
        for row in range(np.uint64(row_starts[m]), np.uint64(row_starts[m + 1])):
            mass[m] += weights[row]
            pull[m] += weights[row] * residuals[row]
        before[m] = pull[m]
    for c in range(len(chains)):
        size, mean, variance = sizes[c], np.float32(0), one
        for m in range(count):
            link = links[c, m]
            pull[m] += mass[m] * size * chains[c, m]
            ahead = one - link * link * (one - variance)
            shrink = one / (one + ahead * mass[m] * size * size)
            variance = ahead * shrink
            mean = link * mean * shrink + variance * size * pull[m]
            means[m], variances[m] = mean, variance
        link, value = np.float32(0), np.float32(0)
        for back in range(count):
            m = np.uint64(count - 1 - back)
            share = variances[m] / (one - link * link * (one - variances[m]))
            free = np.sqrt(share * (one - link * link)) * noise[c, m]
            value = means[m] + share * link * (value - link * means[m]) + free
            chains[c, m] = value
            pull[m] -= mass[m] * size * value
            link = links[c, m]
    for m in range(count):
        change = (pull[m] - before[m]) / mass[m]
        for row in range(np.uint64(row_starts[m]), np.uint64(row_starts[m + 1])):
            residuals[row] += change


class Drift:
    """mood = Σ_c sizes[c]·chain_c. Drawing a size as a slope mixes far faster than as a variance."""

    def __init__(self, moments: Moments, user_shards: list[slice]) -> None:
        gaps = np.diff(moments.times, prepend=0.0)
        gaps[moments.starts[:-1]] = np.inf
        spans = [slice(moments.starts[s.start], moments.starts[s.stop]) for s in user_shards]
        self.links = [correlations(gaps[span]) for span in spans]
        self.row_starts = [moments.row_starts[span.start : span.stop + 1] for span in spans]
        self.chains = [np.zeros_like(links) for links in self.links]
        self.sizes = np.full(len(CHAINS), START_SIZE, np.float32)
        self._drawn_sizes = self.sizes
        self._sums = np.zeros((len(spans), len(CHAINS) + 1, len(CHAINS)))

    def draw_shard(
        self, shard: int, residuals: Array, weights: Array, rng: np.random.Generator
    ) -> None:
        chains = self.chains[shard]
        work = np.zeros((5, chains.shape[1]), np.float32)
        noise = rng.standard_normal(chains.shape, np.float32)
        draw_chains(
            chains, self.sizes, self.links[shard], self.row_starts[shard], residuals, weights,
            noise, work,
        )  # fmt: skip
        self._sums[shard, :-1] = np.einsum("cm,dm->cd", chains * work[0], chains)
        self._sums[shard, -1] = np.einsum("cm,m->c", chains, work[1])

    def draw_sizes(self, residuals: Array, rng: np.random.Generator) -> None:
        sums = self._sums.sum(axis=0)
        prior = START_SIZE**-2
        root = np.linalg.cholesky(sums[:-1] + prior * np.eye(len(CHAINS)))
        forward = np.linalg.solve(root, sums[-1] - prior * self.sizes)
        step = np.linalg.solve(root.T, forward + rng.standard_normal(len(CHAINS)))
        step = step.astype(np.float32)
        self.sizes = self.sizes + step
        for chains, starts in zip(self.chains, self.row_starts, strict=True):
            change = np.einsum("c,cm->m", step, chains)
            residuals[starts[0] : starts[-1]] -= np.repeat(change, np.diff(starts))

    def moods(self) -> Array:
        return np.concatenate(self.chains, axis=1) * self.sizes[:, None]
