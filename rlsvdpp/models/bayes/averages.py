"""Folding the sampler's draws into the few arrays that a Posterior predicts from.

Factors turn slowly as the chain runs, so one mean of each side would blur their product. The
draws are cut into a few windows, and the products of the windows' means are averaged.
"""

import numpy as np

from rlsvdpp.models.bayes.groups import GROUPINGS
from rlsvdpp.models.bayes.sampler import Sampler
from rlsvdpp.runtime.arrays import Array

MAX_WINDOWS = 8
_MIN_WINDOW_DRAWS = 8
_FACTOR_BYTES = 100e6


def most_windows(n_numbers: int) -> int:
    """Fewer where one draw of all vectors, with `n_numbers` entries, is already large."""
    return int(np.clip(_FACTOR_BYTES // (4 * n_numbers), 1, MAX_WINDOWS))


def _with_unknown(values: Array) -> Array:
    """One more row, which a code of −1 finds: an unknown id is an average one."""
    return np.concatenate([values, values.mean(axis=0, keepdims=True, dtype=float)], dtype="f4")


class Averages:
    def __init__(self, sampler: Sampler, n_draws: int) -> None:
        self._sampler = sampler
        self._sides = {"user": sampler.users, "item": sampler.items}
        most = most_windows(sampler.users.vectors.size + sampler.items.vectors.size)
        count = min(most, -(-n_draws // _MIN_WINDOW_DRAWS))
        self._window_of = np.arange(n_draws) * count // n_draws
        self._vectors = {
            name: np.zeros((count, *side.vectors.shape), np.float32)
            for name, side in self._sides.items()
        }
        self._sums: dict[str, Array] = {}

    def add(self, draw: int) -> None:
        sampler, values = self._sampler, {}
        for (name, side), scales in zip(self._sides.items(), sampler.noise.scales, strict=True):
            self._vectors[name][self._window_of[draw]] += side.vectors
            values[f"{name}_squares"] = np.square(side.vectors)
            values[f"{name}_noise"] = 1 / (scales * np.sqrt(sampler.noise.precision))
        if sampler.ordered:
            values["cuts"] = sampler.ordered.edges[:, 1:-1]
        if sampler.drift:
            values |= {
                "moods": sampler.drift.slot_biases(),
                "mood_sizes": np.abs(sampler.drift.sizes),
            }
            for name, group in zip(GROUPINGS, sampler.groups, strict=True):
                values[f"{name}_effects"] = group.effects
        for name, value in values.items():
            if name in self._sums:
                self._sums[name] += value
            else:
                self._sums[name] = np.array(value, np.float32)

    def arrays(self) -> dict[str, Array]:
        sampler, lengths = self._sampler, np.bincount(self._window_of).astype(np.float32)
        arrays = {name: total / lengths.sum() for name, total in self._sums.items()}
        for name, sums in self._vectors.items():
            means = _with_unknown(sums.transpose(1, 0, 2)) / lengths[:, None]
            squares = np.einsum("w,nwk,nwk->nk", lengths / lengths.sum(), means, means)
            variances = _with_unknown(arrays.pop(f"{name}_squares")) - squares
            arrays[f"{name}_factors"] = np.ascontiguousarray(means)
            arrays[f"{name}_variances"] = np.maximum(variances, 0)
            arrays[f"{name}_noise"] = _with_unknown(arrays[f"{name}_noise"])
        arrays["scale"] = np.array([sampler.centre, sampler.unit])
        if sampler.ordered:
            arrays |= {"levels": sampler.ordered.values, "cuts": _with_unknown(arrays["cuts"])}
        if sampler.drift:
            arrays["moods"] = sampler.drift.by_moment(arrays["moods"])
            arrays |= {
                f"moments_{key}": value for key, value in vars(sampler.drift.moments).items()
            }
            for name, group in zip(GROUPINGS, sampler.groups, strict=True):
                arrays[f"{name}_keys"] = group.keys
        return arrays
