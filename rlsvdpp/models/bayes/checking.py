"""Checking a stored model, since kernels trust every shape and index."""

from collections.abc import Mapping

import numpy as np

from rlsvdpp.models.bayes.drift import CHAINS
from rlsvdpp.models.bayes.groups import GROUPINGS
from rlsvdpp.models.bayes.neighbours import N_TERMS
from rlsvdpp.models.bayes.vectors import LANE
from rlsvdpp.runtime.arrays import Array

_LARGEST = {"f4": 1e7, "f8": 1e150}
"""Far beyond any fit, and small enough that scoring cannot overflow."""
# Each part is there whole or not at all, but for the first. An array has a type, then its axes.
_PARTS = [
    {"scale": "f8 2", "user_noise": "f4 users+1", "item_noise": "f4 items+1"}
    | {f"{side}_factors": f"f4 {side}s+1 windows width" for side in ("user", "item")}
    | {f"{side}_variances": f"f4 {side}s+1 width" for side in ("user", "item")},
    {"cuts": "f4 users+1 cuts", "levels": "f8 cuts+1"},
    {"moods": f"f4 {len(CHAINS)} moments", "mood_sizes": f"f4 {len(CHAINS)}"}
    | {"moments_starts": "i8 users+1", "moments_times": "f8 moments"}
    | {"moments_row_starts": "i8 moments+1"}
    | {f"{name}_keys": f"i8 {name}s" for name in GROUPINGS}
    | {f"{name}_effects": f"f4 {name}s" for name in GROUPINGS},
    {"neighbours_place_of": "i4 items+1", "neighbours_nearest": "i4 places nearest"}
    | {"neighbours_ties": "f4 places nearest 4", "neighbours_starts": "i8 users+1"}
    | {"neighbours_places": "i4 rows", "neighbours_rated": "f4 rows 2"}
    | {"neighbours_times": "f8 rows", "term_weights": f"f4 {N_TERMS}"},
    {"term_limits": f"f4 {N_TERMS}"},
    {"baseline_users": "f8 users+1", "baseline_items": "f8 items+1"}
    | {"baseline_range": "f8 2", "baseline_share": "f8 1"},
]


def _require(holds: object, name: str) -> None:
    if not holds:
        raise ValueError(f"The bayes model's {name} is missing or invalid.")


def _sizes(arrays: Mapping[str, Array], sizes: dict[str, int]) -> dict[str, int]:
    """The length of each named axis, once every array is found to have its form."""
    parts = [part for part in _PARTS if part is _PARTS[0] or part.keys() & arrays.keys()]
    forms = {name: form.split() for part in parts for name, form in part.items()}
    _require(forms.keys() == arrays.keys(), ", ".join(sorted(forms.keys() ^ arrays.keys())))
    for name, (dtype, *axes) in forms.items():
        array = arrays[name]
        _require(array.dtype == dtype and array.ndim == len(axes), name)
        _require(array.flags.c_contiguous and (array.size or "nearest" in axes), name)
        _require(dtype not in _LARGEST or np.abs(array).max(initial=0) <= _LARGEST[dtype], name)
        for axis, length in zip(axes, array.shape, strict=True):
            key, length = axis.removesuffix("+1"), length - axis.endswith("+1")
            _require(length == (int(key) if key.isdigit() else sizes.setdefault(key, length)), name)
    return sizes


def check_arrays(arrays: Mapping[str, Array], n_users: int, n_items: int) -> None:
    sizes = _sizes(arrays, {"users": n_users, "items": n_items})
    (centre, unit), last = arrays["scale"], sizes.get("places", 0) - 1
    _require(sizes["width"] % LANE == 0, "user_factors")
    _require(unit >= 0, "scale")
    # By the last word of an array's name.
    bounds = {"noise": (1e-15, np.inf), "variances": (0, np.inf), "share": (0, 1)}
    bounds |= {"of": (-1, last), "nearest": (0, last), "places": (0, last), "ties": (-100, 100)}
    bounds["levels"] = centre - 1e6 * unit, centre + 1e6 * unit
    for name, array in arrays.items():
        if bound := bounds.get(word := name.split("_")[-1]):
            _require(((bound[0] <= array) & (array <= bound[1])).all(), name)
        if word in ("starts", "keys", "cuts", "levels", "range"):
            _require((array[..., 1:] >= array[..., :-1]).all(), name)
    for name, axis in {"moments_starts": "moments", "neighbours_starts": "rows"}.items():
        _require(name not in arrays or arrays[name][[0, -1]].tolist() == [0, sizes[axis]], name)
    if "moods" in arrays:
        starts, steps = arrays["moments_starts"], np.diff(arrays["moments_times"])
        _require(np.diff(starts).all(), "moments_starts")
        _require((np.delete(steps, starts[1:-1] - 1) > 0).all(), "moments_times")
    if "places" in sizes:
        _require((arrays["neighbours_ties"][..., :2] >= 0).all(), "neighbours_ties")
