"""Means and intervals over runs, in memory that does not grow with the runs."""

import math

import numpy as np

from rlsvdpp.bandits.kl import divergence
from rlsvdpp.bandits.loop import Batch
from rlsvdpp.runtime.arrays import Floats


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


class Summary:
    """One policy's batches, pooled by Chan, Golub and LeVeque's update."""

    def __init__(self, n_marks: int) -> None:
        self.runs = self.wins = self.best_pulls = 0
        self.regret = np.zeros(n_marks)
        self.squares = np.zeros(n_marks)

    def add(self, batch: Batch) -> None:
        count = len(batch.runs)
        shift = batch.regrets.mean(axis=1) - self.regret
        share = count / (self.runs + count)
        self.squares += batch.regrets.var(axis=1) * count + shift**2 * self.runs * share
        self.regret += shift * share
        self.runs += count
        self.wins += int(batch.arms["wins"].sum())
        self.best_pulls += int(batch.arms["pulls"][batch.arms["gap"] == 0].sum())

    def regret_at(self, mark: int) -> dict[str, float | None]:
        """The mean and its 95% interval, which one run cannot give."""
        mean = float(self.regret[mark])
        if self.runs == 1:
            return {"regret": mean, "regret_low": None, "regret_high": None}
        error = math.sqrt(self.squares[mark] / (self.runs - 1) / self.runs)
        margin = student_quantile(self.runs - 1) * error
        return {"regret": mean, "regret_low": max(mean - margin, 0.0), "regret_high": mean + margin}
