"""The `trace` correction: a linear value function on memories of the user's past.

It learns from residuals on validation parts, under a base refitted without them, so they are not
shrunk by fitting and arise exactly as test residuals do. The weights for each class of time gap are
a ridge fit around shared weights, and cross-validation over users sets both penalties.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from rlsvdpp.corrections.contract import Correction, CorrectionContext, Offsets
from rlsvdpp.corrections.trace_state import FEATURES, GAPS, WINDOW, state_blocks
from rlsvdpp.corrections.view import View
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runtime.arrays import Array, Floats

_ENOUGH_RESIDUALS = 150_000
_USER_GROUPS = 5
_FEWEST_ROWS = 20
_MARGIN = 0.5
"""The final base has more ratings than the refits had, which widens the features' ranges."""
_PENALTIES = (1e12, 1e5, 3e4, 1e4, 3e3, 1e3, 3e2, 1e2, 3e1)  # The first switches a part off.
_UNBOUNDED = np.array([[-np.inf], [np.inf]]).repeat(len(FEATURES), axis=1)


@dataclass(frozen=True)
class TraceWeights:
    weights: Floats
    """Shape (classes of time gap, features)."""
    bounds: Floats
    """Around each feature's values in learning. Far beyond them, a weight means nothing."""
    window: int

    def offsets(self, view: View) -> Offsets:
        values = np.empty(len(view.predictions))
        for block, features, gaps in state_blocks(view, self.window):
            features.clip(self.bounds[0], self.bounds[1], out=features)
            values[block] = (features * self.weights[gaps]).sum(axis=1)
        return Offsets.each(values)

    def to_arrays(self) -> dict[str, Array]:
        return {"weights": self.weights, "bounds": self.bounds, "window": np.array(self.window)}


class Trace(Correction):
    """Each parameter can take a part away, to show what it is worth."""

    window: Annotated[int, Meta(ge=0, le=10_000)] = WINDOW
    residuals: bool = True
    similarity: bool = True
    item_bias: bool = True
    popularity: bool = True
    by_gap: bool = True

    label: ClassVar[str] = "{} trace"
    caution: ClassVar[str] = (
        "Trace also uses item similarity and popularity: not all of its gain is from order."
    )

    def fit(self, base: Fitted, context: CorrectionContext) -> TraceWeights:
        size, count = len(FEATURES) + 1, 0
        moments, bounds = np.zeros((_USER_GROUPS * len(GAPS), size, size)), -_UNBOUNDED
        for view, held_out in context.inner_views(base.train):
            residuals = held_out.values - view.predictions
            for block, features, gaps in state_blocks(view, self.window):
                np.minimum(bounds[0], features.min(axis=0), out=bounds[0])
                np.maximum(bounds[1], features.max(axis=0), out=bounds[1])
                rows = np.column_stack([features, residuals[block]])
                bins = held_out.users[block] % _USER_GROUPS * len(GAPS) + gaps
                for number in np.unique(bins):
                    members = rows[bins == number]
                    moments[number] += members.T @ members
                context.on_step(min(block.stop, len(residuals)), len(residuals))
            count += len(residuals)
            if count >= _ENOUGH_RESIDUALS:
                break
        rows_by_gap = moments[:, -2, -2].reshape(_USER_GROUPS, -1).sum(axis=0)  # Of the constant.
        # Standardising makes the penalties mean the same on every rating scale.
        spread = np.sqrt(moments.sum(axis=0).diagonal() / count)
        spread[spread <= 1e-9 * min(spread[-1], 1)] = 1
        spread[:-1][[not self._uses(feature) for feature in FEATURES]] = np.inf
        moments = (moments / np.outer(spread, spread)).reshape(_USER_GROUPS, len(GAPS), size, size)
        pairs = product(_PENALTIES, _PENALTIES if self.by_gap else _PENALTIES[:1])
        penalties = min(pairs, key=lambda pair: _left_out_error(moments, *pair))
        weights = _ridge(moments.sum(axis=0), *penalties) * spread[-1] / spread[:-1]
        weights[rows_by_gap < _FEWEST_ROWS] = 0  # The shared weights say nothing about such a gap.
        margin = _MARGIN * (bounds[1] - bounds[0])
        return TraceWeights(weights, bounds + np.array([-margin, margin]), self.window)

    def _uses(self, feature: str) -> bool:
        parts = {"residual": self.residuals, "similar": self.similarity}
        parts |= {"item bias": self.item_bias, "popularity": self.popularity}
        return all(is_on for word, is_on in parts.items() if word in feature)

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], train: Ratings) -> TraceWeights:
        """Model files of version 1 have the weights alone."""
        if train.times is None:
            raise ValueError("A trace needs times.")
        return TraceWeights(
            arrays["weights"].astype(np.float64).reshape(len(GAPS), len(FEATURES)),
            arrays.get("bounds", _UNBOUNDED).astype(np.float64).reshape(_UNBOUNDED.shape),
            int(arrays.get("window", np.array(WINDOW)).clip(0, 10_000).item()),
        )


def _ridge(moments: Floats, shared_penalty: float, own_penalty: float) -> Floats:
    """Weights (…, gaps, features) from the moments of [features, residual], (…, gaps, n, n)."""
    gram, target, identity = moments[..., :-1, :-1], moments[..., :-1, -1:], np.eye(len(FEATURES))
    pooled_gram, pooled_target = (each.sum(axis=-3, keepdims=True) for each in (gram, target))
    shared = np.linalg.solve(pooled_gram + shared_penalty * identity, pooled_target)
    return (shared + np.linalg.solve(gram + own_penalty * identity, target - gram @ shared))[..., 0]


def _left_out_error(moments: Floats, shared_penalty: float, own_penalty: float) -> float:
    """The squared error on each group of users, under weights fitted on the other groups."""
    weights = _ridge(moments.sum(axis=0) - moments, shared_penalty, own_penalty)
    errors = np.concatenate([weights, -np.ones((*weights.shape[:-1], 1))], axis=-1)
    return float((errors[..., None, :] @ moments @ errors[..., None]).sum())
