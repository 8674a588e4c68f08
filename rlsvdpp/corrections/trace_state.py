"""The state that `trace` values: fading memories of what the user has rated so far.

Each of eight memories weighs the earlier rating j, `age` places and Δt seconds back, by

    w_j = rate^age / (1 + Δt / span)²

and keeps seven weighted means, each shrunk towards zero by a prior weight. With residual e_j,
base prediction p_j, the query's own p, the user's usual rating ū, the item's bias m_j, the
cosine c_j between the two items' factors and k_j = max(c_j, 0)³, they are the means of

    e_j,  p_j − ū,  m_j,  c_j,  c_j·(p_j − ū)    under w_j
    e_j,  p_j − p                                under w_j·k_j
"""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from rlsvdpp.corrections.view import View
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runtime.arrays import Codes, Floats, Indices
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.simd import WIDTH, aligned_copy, load, spread, store, total

_NEVER = np.inf
_MEMORIES = {  # rate, span in seconds, prior weight
    "last": (0.0, _NEVER, 0.01),
    "recent 2": (0.6, 3600, 0.25),
    "recent 7": (0.85, 7200, 0.7),
    "recent 20": (0.95, _NEVER, 2.0),
    "recent 100": (0.995, _NEVER, 10.0),
    "second": (1.0, 1, 1.0),
    "minutes": (1.0, 120, 2.0),
    "day": (1.0, 86400, 5.0),
}
_SIGNALS = (
    "residual",
    "prediction",
    "item bias",
    "similarity",
    "liked similarity",
    "similar residual",
    "similar prediction",
)
_PRESENT = ("prediction less usual", "prediction", "item bias", "popularity", "constant")
FEATURES = (*(f"{signal}, {memory}" for signal in _SIGNALS for memory in _MEMORIES), *_PRESENT)

GAPS = ("no past", "< 1 s", "< 1 min", "< 30 min", "< 1 day", "longer")
_GAP_EDGES = (0, 1, 60, 1800, 86400)
WINDOW = 200
_SIMILAR_PRIOR = 0.1
_ITEM_BIAS_PRIOR = 10
_QUERIES_PER_BLOCK = 2**14
# Kept while their base lives, so that a small request costs no pass over all the ratings.
_item_tables: WeakKeyDictionary[Fitted, tuple[Floats, Floats, Floats]] = WeakKeyDictionary()


def state_blocks(view: View, window: int = WINDOW) -> Iterator[tuple[slice, Floats, Indices]]:
    """For each block of queries: their features, and the class of the time gap before each."""
    base, past, queries = view.base, view.history, view.queries
    assert past.times is not None and queries.times is not None
    if base not in _item_tables:
        _item_tables[base] = _describe_items(base)
    item_bias, popularity, directions = _item_tables[base]
    earlier = (
        past.items,
        past.times,
        past.values,
        view.residuals(),
        item_bias,
        directions,
    )
    gaps = np.searchsorted(_GAP_EDGES, view.gaps(), side="right")
    memories = aligned_copy(np.array(list(_MEMORIES.values())).T)

    for start in range(0, len(view.predictions), _QUERIES_PER_BLOCK):
        block = slice(start, start + _QUERIES_PER_BLOCK)
        items, times, predictions = (
            queries.items[block],
            queries.times[block],
            view.predictions[block],
        )
        first, stop, usual = (
            past.first[block],
            past.stop[block],
            base.usual_ratings[queries.users[block]],
        )
        features = np.empty((len(items), len(FEATURES)))
        _remember(
            items, times, predictions, usual, first, stop, *earlier, memories, window, features
        )
        present = (
            predictions - usual,
            predictions - base.usual_ratings[-1],
            item_bias[items],
            popularity[items],
            np.ones(1),
        )
        for column, values in enumerate(present, len(FEATURES) - len(_PRESENT)):
            features[:, column] = values
        yield block, features, gaps[block]


def _describe_items(base: Fitted) -> tuple[Floats, Floats, Floats]:
    """Bias, popularity and unit factors. Each has one more row, which the code −1 finds."""
    train = base.train
    counts = np.bincount(train.items, minlength=train.n_items + 1)
    excess = np.bincount(train.items, train.values, len(counts)) - base.usual_ratings[-1] * counts
    popularity = np.log1p(counts) - np.average(np.log1p(counts), weights=counts)
    factors = getattr(base.scorer, "item_factors", np.zeros((train.n_items, 0)))
    factors = np.pad(factors.astype(np.float64), ((0, 1), (0, 0)))
    lengths = np.linalg.norm(factors, axis=1, keepdims=True)
    directions = aligned_copy(factors / np.where(lengths, lengths, 1))
    return excess / (counts + _ITEM_BIAS_PRIOR), popularity, directions


@kernel
def _remember(
    query_items: Codes,
    query_times: Floats,
    predictions: Floats,
    usual: Floats,
    first: Indices,
    stop: Indices,
    items: Codes,
    times: Floats,
    values: Floats,
    residuals: Floats,
    item_bias: Floats,
    directions: Floats,
    memories: Floats,
    window: int,
    features: Floats,
) -> None:
    """One lane holds the eight memories."""
    zero, one, unknown = spread(0.0), spread(1.0), len(directions) - 1
    rate, haste, prior = load(memories, 0, 0), one / load(memories, 1, 0), load(memories, 2, 0)
    for n in range(len(query_items)):
        own = query_items[n] if query_items[n] >= 0 else unknown
        mass, similar_mass, by_age = prior, spread(_SIMILAR_PRIOR) * prior, one
        e_sum = p_sum = m_sum = c_sum = cp_sum = ke_sum = kp_sum = zero
        for age in range(window if stop[n] - first[n] > window else stop[n] - first[n]):
            j = np.uint64(stop[n] - 1 - age)
            other = items[j] if items[j] >= 0 else unknown
            product = zero
            for f in range(0, directions.shape[1], WIDTH):
                product = product + load(directions, own, f) * load(directions, other, f)
            c = total(product)
            stretch = one + spread(query_times[n] - times[j]) * haste
            w = by_age / (stretch * stretch)
            wk = w * spread(c * c * c if c > 0 else 0.0)
            expected = values[j] - residuals[j]
            e, p = spread(residuals[j]), expected - usual[n]
            mass, similar_mass, by_age = mass + w, similar_mass + wk, by_age * rate
            e_sum, p_sum = e_sum + w * e, p_sum + w * spread(p)
            m_sum = m_sum + w * spread(item_bias[other])
            c_sum, cp_sum = c_sum + w * spread(c), cp_sum + w * spread(c * p)
            ke_sum, kp_sum = ke_sum + wk * e, kp_sum + wk * spread(expected - predictions[n])
        store(features, n, 0 * WIDTH, e_sum / mass)
        store(features, n, 1 * WIDTH, p_sum / mass)
        store(features, n, 2 * WIDTH, m_sum / mass)
        store(features, n, 3 * WIDTH, c_sum / mass)
        store(features, n, 4 * WIDTH, cp_sum / mass)
        store(features, n, 5 * WIDTH, ke_sum / similar_mass)
        store(features, n, 6 * WIDTH, kp_sum / similar_mass)
