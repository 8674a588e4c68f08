"""How sure each gain is, and whether order is its cause."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlsvdpp.config import Config
from rlsvdpp.corrections.catalogue import CORRECTIONS, NONE
from rlsvdpp.experiments.jobs import Scores
from rlsvdpp.experiments.metrics import interval, resampled_rmse
from rlsvdpp.runtime.arrays import Floats

MIN_USERS = 10
Finding = Literal["helped", "not by time", "unproven"]


@dataclass(frozen=True)
class Evidence:
    resampled: dict[tuple[str, str], Floats]
    """The RMSE on each resample of users, by base and by correction or probe."""

    @classmethod
    def gather(cls, config: Config, scores: list[list[Scores]]) -> "Evidence | None":
        """From each fold's scores for each base. None where there are too few users."""
        counts = np.array([fold[0].user_counts for fold in scores])
        if counts.any(axis=0).sum() < MIN_USERS:
            return None
        errors: dict[tuple[str, str], list[Floats]] = {}
        for fold in scores:
            for base, own in zip(config.bases, fold, strict=True):
                for name, sums in (own.user_errors | own.probe_errors).items():
                    errors.setdefault((base, name), []).append(sums)
        resampled = resampled_rmse(np.array([*errors.values()]).swapaxes(0, 1), counts, config.seed)
        return cls(dict(zip(errors, resampled.T, strict=True)))

    def gain(self, base: str, correction: str, rival: str = NONE) -> tuple[float, float]:
        """The 95% interval of the correction's gain over its rival."""
        return interval(self.resampled[base, rival] - self.resampled[base, correction])

    def on_order(self, config: Config) -> dict[str, Finding]:
        corrections = config.corrections or ()
        if not {"q", "shuffled"} <= set(corrections):
            return {}
        rivals = [NONE, *(name for name in corrections if CORRECTIONS[name].is_control)]
        return {base: self._finding(base, rivals) for base in config.bases}

    def _finding(self, base: str, rivals: list[str]) -> Finding:
        if any(self.gain(base, "q", rival)[0] <= 0 for rival in rivals):
            return "unproven"
        # Two tables can differ by luck in learning, which no resample shows, so one table is
        # compared with itself. Ties are left out: there, item ids set the order and not time.
        return "helped" if self.gain(base, "true", "drawn")[0] > 0 else "not by time"
