"""Values such as 0, −1 and 99 that may stand for "not rated"."""

import re

import numpy as np

from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.runtime.arrays import Floats, Indices

_CUSTOMARY = re.compile(r"0|-?(9|9+[789]|77+|88+|127|128|255|32767|32768|65535|2147483647)(\.9+)?")
_MOST_AT_ONE_END = 3
_ENOUGH_ROWS = 20
"""With fewer ratings beside a gap, chance could have left it."""
_COMMON_SHARE = 0.05


def markers_in(values: Floats, train: Ratings | None = None) -> list[float]:
    """Values that end the range and stand apart, unless they are in `train`'s range."""
    low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
    # Most files need no sorting: their ends are not suspect, and a rating lies midway.
    is_plain = low > 0 and not any(_CUSTOMARY.fullmatch(f"{end:.15g}") for end in (low, high))
    if is_plain and (abs(values[:1000] - low / 2 - high / 2) < (high - low) / 6).any():
        return []
    levels, counts = np.unique(values, return_counts=True)
    found: list[float] = []
    for side in (-1, 1, -1, 1):  # One end's marker can hide the other's, or a second one.
        levels, counts = levels[::-1], counts[::-1]
        sizes = range(1, min(_MOST_AT_ONE_END, len(levels) - 2) + 1)
        n = next((n for n in sizes if _stand_apart(levels, counts, n, side)), 0)
        found += levels[:n].tolist()
        levels, counts = levels[n:], counts[n:]
    if train is not None:
        low, high = train.distinct_values[[0, -1]]
        found = [value for value in found if not low <= value <= high]
    return sorted(found)


def _stand_apart(levels: Floats, counts: Indices, n: int, side: int) -> bool:
    """Whether the first n levels do. `side` is 1 where they are the lowest, and else −1."""
    ends, rest, count = levels[:n], levels[n:], counts[:n].sum()
    depths = abs(rest - rest[0])
    gap, span = abs(rest[0] - ends[-1]), depths[-1]
    edge = counts[n:][depths <= span / 10].sum()
    is_negative = (ends < 0) & (ends % 1 == 0) & (rest.min() >= 0)
    if not (is_negative | [bool(_CUSTOMARY.fullmatch(f"{end:.15g}")) for end in ends]).all():
        # Any value is suspect far beyond a full scale, but not beyond the thin tail of counts.
        return bool(
            gap > 2 * span and len(rest) > 3 and edge >= max(_ENOUGH_ROWS, counts.sum() / 100)
        )
    is_common = count >= max(_ENOUGH_ROWS, _COMMON_SHARE * counts.sum())
    if gap > 1.5 * np.median(np.diff(depths)) and (side == 1 or gap > span / 10):
        n_near = counts[n:].sum() if gap > span or is_negative.any() else edge
        is_sharp = n_near >= _ENOUGH_ROWS
        return bool(is_sharp or is_common or gap > max(5 * span, 50))
    beside_rarest = counts[n] <= 2 * counts[n:].min() + 5
    is_floor = side == 1 and ends[0] >= -1 and len(rest) > 2
    least, beside = counts[:n].min(), counts[n]
    is_spike = least > (1.5 if is_common else 5) * beside and least >= _ENOUGH_ROWS
    is_chance = least - beside < 3 * np.sqrt(least + beside)
    return bool(is_floor and beside_rarest and is_spike and not is_chance)


def marker_advice(values: Floats, markers: list[float], unrated: tuple[float, ...] | None) -> str:
    rest = values[~np.isin(values, markers)]
    listed = ", ".join(f"{value:.15g}" for value in sorted([*markers, *(unrated or ())]))
    found = " and ".join(f"{value:.15g}" for value in markers)
    accept = f"data.scale=[{values.min():.15g}, {values.max():.15g}]" if unrated else None
    others = f"the other ratings, {rest.min():g} to {rest.max():g}" if len(rest) else "the scale"
    return (
        f'{found} (in {len(values) - len(rest):,} of {len(values):,} rows) may mean "not rated", '
        f"as it stands apart from {others}. To drop those rows, --set 'data.unrated=[{listed}]'; "
        f"if they are ratings, --set '{accept or 'data.unrated=[]'}'"
    )
