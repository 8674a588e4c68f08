"""A fitted SVD or SVD++, and the one scorer that serves both models and both engines."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from rlsvdpp.datasets.ratings import Pairs, Ratings
from rlsvdpp.runtime.arrays import Array, Codes, Floats
from rlsvdpp.runtime.compiled import reordering_kernel


@dataclass(frozen=True)
class FactorModel:
    """r̂ = μ + b_u + b_i + q_i·w_u, where w_u = p_u, plus |N(u)|^-½ Σ y_j for SVD++.

    An unknown id's terms are left out. An unbiased model has no μ, but answers μ for unknown ids.
    """

    mean: float
    biased: bool
    user_bias: Floats
    item_bias: Floats
    user_factors: Floats
    item_factors: Floats

    def score(self, pairs: Pairs) -> Floats:
        scores = np.empty(len(pairs.users))
        factors = (self.user_bias, self.item_bias, self.user_factors, self.item_factors)
        _score(pairs.users, pairs.items, self.mean, self.biased, *factors, scores)
        return scores

    def score_all_items(self, users: Codes, times: Floats | None) -> Floats:
        known = users >= 0
        scores = (self.user_factors[users] * known[:, None]) @ self.item_factors.T
        scores += self.item_bias
        scores += np.where(known, self.user_bias[users] + self.mean * self.biased, self.mean)[
            :, None
        ]
        return scores

    def to_arrays(self) -> dict[str, Array]:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], train: Ratings) -> Self:
        tables = [np.asarray(arrays[field.name], np.float64) for field in fields(cls)[2:]]
        users, items, width = train.n_users, train.n_items, tables[-1].shape[1]
        if [table.shape for table in tables] != [
            (users,),
            (items,),
            (users, width),
            (items, width),
        ]:
            raise ValueError("The biases and factors differ in size.")  # The kernel cannot tell.
        return cls(float(arrays["mean"].item()), bool(arrays["biased"].item()), *tables)


@reordering_kernel
def _score(
    users: Codes,
    items: Codes,
    mean: float,
    biased: bool,
    bu: Floats,
    bi: Floats,
    w: Floats,
    q: Floats,
    scores: Floats,
) -> None:
    for row in range(len(users)):
        u, i = users[row], items[row]
        score = mean
        if u >= 0 and i >= 0:
            score = mean if biased else 0.0
            for f in range(w.shape[1]):
                score += w[u, f] * q[i, f]
        if u >= 0:
            score += bu[u]
        if i >= 0:
            score += bi[i]
        scores[row] = score
