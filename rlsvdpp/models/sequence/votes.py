"""Votes from the places where other users met a query's latest items."""

import numpy as np

from rlsvdpp.models.sequence.index import BOUNDARY, Index, Rows, fading
from rlsvdpp.runtime.arrays import Array, Codes
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.simd import load, prefetch, spread, store

# What a place's vote grows with: nothing; the query's recent items around it; those, sharply;
# those before it; any of the query's items around it; closeness in time; time and recent items.
_PLAIN, _RECENT, _SHARP, _BEFORE, _SHARED, _TIMELY, _BOTH = range(7)
# The weighting; the fades of the history, ahead and behind; the weights ahead and behind.
_CHANNELS = np.array(
    [
        (_PLAIN, 0.01, 0.3, 0, 1, 0),
        (_PLAIN, 0.01, 0, 0.3, 0, 1),
        (_PLAIN, 0.6, 0.7, 0, 1, 0),
        (_PLAIN, 0.6, 0, 0.7, 0, 1),
        (_PLAIN, 0.95, 0.95, 0.95, 1, 1),
        (_RECENT, 0.3, 0.01, 0.01, 1, 1),
        (_RECENT, 0.3, 0.5, 0, 1, 0),
        (_RECENT, 0.3, 0, 0.5, 0, 1),
        (_RECENT, 0.8, 0.9, 0, 1, 0),
        (_SHARP, 0.5, 0.6, 0.6, 1, 0.5),
        (_BEFORE, 0.4, 0.6, 0.6, 1, 0.5),
        (_SHARED, 0.8, 0.85, 0.85, 1, 0.5),
        (_TIMELY, 0.5, 0.6, 0.6, 1, 0.5),
        (_TIMELY, 0.9, 0.9, 0.9, 1, 1),
        (_BOTH, 0.4, 0.5, 0.5, 1, 0.3),
        (_BOTH, 0.8, 0.85, 0.85, 1, 0.5),
    ]
).T
N_CHANNELS = 16
"""One SIMD lane of float32."""
_WEIGHTINGS = _CHANNELS[0].astype(np.uint8)
_PAST, _AHEAD, _BEHIND = (fading(fades) for fades in _CHANNELS[1:4])
_SIDES = _CHANNELS[4:].astype(np.float32, order="C")
_OVERLAP = fading(np.array([0.75, 0.85]))
"""How the query's items fade, and those around a place, in the overlap between the two."""
_MAX_ITEMS, _PLACES, _WINDOW = 50, 1000, 8
_POOLED = -1e-20


@kernel
def vote(
    index: Index,
    history: Rows,
    first: int,
    stop: int,
    now: float,
    recency: Array,
    votes: Array,
    pool: Codes,
    n_dense: int,
) -> int:
    """Add to `votes` (items, channels), and return the size of the pool.

    Items past the dense ones join the pool when they get a vote. `recency` arrives as zeros, and
    leaves positive for the query's items and negative for those that joined.
    """
    items, steps = index.rows.items, index.rows.steps
    weight = np.float32(1)
    for row in range(stop - 1, first - 1, -1):
        recency[history.items[row]] = max(weight, 1e-6)
        weight *= _OVERLAP[history.steps[row], 0]
    weightings, weights = np.ones(7, np.float32), np.ones((1, N_CHANNELS), np.float32)
    faded, size, budget = load(weights, 0, 0), n_dense, _PLACES
    item_row, step_row = items.reshape(1, -1), steps.reshape(1, -1)  # As `prefetch` takes them.
    for latest in range(stop - 1, max(first, stop - _MAX_ITEMS) - 1, -1):
        # Each item visits its places nearest in time, and leaves most of the budget to the rest.
        low, high = index.starts[history.items[latest]], index.starts[history.items[latest] + 1]
        count = min(high - low, budget * 2 // 5)
        budget -= count
        middle = low + np.searchsorted(index.times[low:high], now)
        low = max(low, min(middle - count // 2, high - count))
        scale = faded * spread(np.float32((count + 5) ** -0.3))
        faded = faded * load(_PAST, history.steps[latest], 0)
        for place in range(low, low + count):
            coming = index.occurrences[min(place + 4, high - 1)]
            prefetch(item_row, 0, coming)
            prefetch(step_row, 0, coming)
            row = begin = end = index.occurrences[place] + 0
            before, after, shared, weight = np.float32(0), np.float32(0), 0, np.float32(1)
            while begin > row - _WINDOW and steps[np.uint32(begin)] != BOUNDARY:
                weight *= _OVERLAP[steps[np.uint32(begin)], 1]
                begin -= 1
                met = recency[np.uint32(items[np.uint32(begin)])]
                before, shared = before + weight * met, shared + (met > 0)
            weight, last = np.float32(1), min(row + _WINDOW, len(items) - 1)
            while end < last and steps[np.uint32(end + 1)] != BOUNDARY:
                end += 1
                weight *= _OVERLAP[steps[np.uint32(end)], 1]
                met = recency[np.uint32(items[np.uint32(end)])]
                after, shared = after + weight * met, shared + (met > 0)
            days = abs(index.times[place] - now) / 86400
            weightings[_RECENT] = (0.3 + before + after) ** 3
            weightings[_SHARP] = (0.5 + before + after) ** 6
            weightings[_BEFORE] = (0.3 + before) ** 3
            weightings[_SHARED] = ((shared + 1) / (end - begin + 5)) ** 3
            weightings[_TIMELY] = 3 / (3 + days)
            weightings[_BOTH] = weightings[_RECENT] * 10 / (10 + days)
            for channel in range(N_CHANNELS):
                weights[0, channel] = weightings[_WEIGHTINGS[channel]]
            lane = scale * load(weights, 0, 0) * load(_SIDES, 0, 0)
            for other in range(row + 1, end + 1):
                lane = lane * load(_AHEAD, steps[np.uint32(other)], 0)
                item = np.uint32(items[np.uint32(other)])
                store(votes, item, 0, load(votes, item, 0) + lane)
            lane = scale * load(weights, 0, 0) * load(_SIDES, 1, 0)
            for other in range(row, begin, -1):
                lane = lane * load(_BEHIND, steps[np.uint32(other)], 0)
                item = np.uint32(items[np.uint32(other - 1)])
                store(votes, item, 0, load(votes, item, 0) + lane)
            for other in range(begin, end + 1):
                item = np.uint32(items[np.uint32(other)])
                if item >= n_dense and recency[item] == 0:
                    recency[item], pool[size], size = _POOLED, item, size + 1
    return size
