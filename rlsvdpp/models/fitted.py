"""A scorer with all that it was fitted from."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rlsvdpp.datasets.ratings import Pairs, Ratings
from rlsvdpp.models.biases import fit_biases
from rlsvdpp.runtime.arrays import Codes, Floats


@dataclass(frozen=True, eq=False)
class Fitted:
    scorer: Any
    train: Ratings
    scale: tuple[float, float]
    """Predictions are clipped to it."""
    seconds: float = 0.0
    """What the fit took when it was made."""
    path: Path | None = None
    reused: bool = False

    @property
    def predicts_ratings(self) -> bool:
        return hasattr(self.scorer, "score")

    def predict(self, pairs: Pairs) -> Floats:
        scores = self.scorer.score(pairs)
        return scores.clip(*self.scale, out=scores)

    def score_all_items(self, users: Codes, times: Floats | None) -> Floats:
        """Shape (users, items), unclipped."""
        if hasattr(self.scorer, "score_all_items"):
            return self.scorer.score_all_items(users, times)
        count = self.train.n_items
        items = np.tile(np.arange(count, dtype=np.int32), len(users))
        pairs = Pairs(users.repeat(count), items, None if times is None else times.repeat(count))
        return self.scorer.score(pairs).reshape(len(users), count)

    @cached_property
    def residuals(self) -> Floats:
        """r − r̂ for each training rating."""
        predictions = self.predict(self.train.pairs)
        return np.subtract(self.train.values, predictions, out=predictions)

    @cached_property
    def usual_ratings(self) -> Floats:
        """μ + b_u for each user, and last μ, so that the unknown code −1 finds it."""
        model = self.scorer if hasattr(self.scorer, "user_bias") else fit_biases(self.train)
        return model.mean + np.append(model.user_bias, 0.0)
