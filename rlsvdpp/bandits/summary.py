"""Means and intervals over runs, in memory that does not grow with the runs."""

import math
from functools import cache

import numpy as np

from rlsvdpp.bandits.kl import divergence
from rlsvdpp.bandits.loop import Batch
from rlsvdpp.runtime.arrays import Floats


@cache
def student_quantile(freedom: int) -> float:
    """Student's 97.5% point, to 0.1% (Abramowitz and Stegun 26.7.5), without SciPy's import."""
    if freedom <= 3:
        return (12.7062, 4.3027, 3.1824)[freedom - 1]
    return float(np.polyval([1.5895, 2.5558, 2.8225, 2.37227, 1.959964], 1 / freedom))


def lai_robbins_slope(probabilities: Floats) -> float:
    """Σ (p* − p) / kl(p, p*): in the long run, no consistent policy's regret / ln t is lower."""
    best = float(probabilities.max())
    worse = [p for p in probabilities.tolist() if p < best < 1]
    return math.fsum((best - p) / max(divergence(p, best), 2 * (best - p) ** 2) for p in worse)


def margin(variance: float, count: int) -> float | None:
    """Half the 95% interval of a mean of `count` values, which one value cannot give."""
    return student_quantile(count - 1) * math.sqrt(variance / count) if count > 1 else None


class Summary:
    """One policy's batches, pooled by Chan, Golub and LeVeque's update."""

    def __init__(self, n_marks: int) -> None:
        self.runs = self.wins = self.best_offers = 0
        self.regret = np.zeros(n_marks)
        self.squares = np.zeros(n_marks)

    def add(self, batch: Batch) -> None:
        count, coins = len(batch.runs), batch.world.coins
        mean = batch.regrets.sum(axis=1) / count
        variance = ((batch.regrets - mean[:, None]) ** 2).sum(axis=1) / count
        shift, share = mean - self.regret, count / (self.runs + count)
        self.squares += variance * count + shift**2 * self.runs * share
        self.regret += shift * share
        self.runs += count
        self.wins += int(coins["accepted"].sum())
        best_now = coins["offered"][coins["gap"] == 0]
        self.best_offers += int(batch.runs["best_offers"].sum() + best_now.sum())

    def regret_at(self, mark: int) -> tuple[float, float | None, float | None]:
        """The mean and its 95% interval."""
        mean = float(self.regret[mark])
        half = margin(self.squares[mark] / max(self.runs - 1, 1), self.runs)
        return (mean, None, None) if half is None else (mean, max(mean - half, 0.0), mean + half)
