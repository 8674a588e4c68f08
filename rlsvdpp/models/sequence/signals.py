"""The first stage: each query's candidates, and what the signals say of them."""

from typing import NamedTuple

import numpy as np

from rlsvdpp.datasets.history import History
from rlsvdpp.models.sequence import regressions
from rlsvdpp.models.sequence.index import BOUNDARY, Encoding, Index, Rows
from rlsvdpp.models.sequence.regressions import advance
from rlsvdpp.models.sequence.votes import N_CHANNELS, vote
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices
from rlsvdpp.runtime.compiled import reordering_kernel
from rlsvdpp.runtime.simd import aligned_zeros, load, spread, store, total

_N_DENSE = regressions.N_SIGNALS + 3
"""The regressions, then the three counts of each item."""
COUNTS = slice(regressions.N_SIGNALS, _N_DENSE)
N_SIGNALS = _N_DENSE + N_CHANNELS
RELATED = np.zeros(N_SIGNALS, np.float32)
"""The blend for related items: plain EASE, and the votes that reach furthest both ways."""
RELATED[[0, _N_DENSE + 4]] = 0.7, 0.3
_N_CANDIDATES = 200
_NTH = (1, 6, 36)
"""An item's popularity around the query's time is the gap to its nth row before, and after."""
_SEEN, _NEVER = -2.0, 1e9
N_FEATURES, N_CONTEXT = N_SIGNALS + 2 * len(_NTH) + 20, N_SIGNALS + 32


class Candidates(NamedTuple):
    items: Codes
    """(queries, candidates), numbered by popularity and padded with −1."""
    values: Array
    """(queries, candidates, values): the signals, their blend and the time gaps."""
    context: Array
    """(queries, features): what all of a query's candidates share."""


class Signals(NamedTuple):
    encoding: Encoding
    training: Index
    weights: Array

    def candidates(
        self, history: History, shown: Floats | None, blend: Array, scores: Array | None = None
    ) -> Candidates:
        """The best items by a blend of the signals, for histories that are not empty.

        The blend goes into `scores`, if given. Otherwise this is for training, and a query that
        extends the one before it carries on from that one's sums.
        """
        own, lengths = history.compacted(), history.stop - history.first
        rows = self.encoding.rows(own.items, own.times, own.values, lengths)
        first, stop, known = own.first, own.stop, lengths * 0
        if scores is None:
            known[1:] = lengths[:-1] * (np.diff(history.first) == 0) * (np.diff(lengths) > 0)
            scores = np.empty((0, 0), np.float32)
        now = rows.times[stop - 1] if shown is None else shown.astype(np.float64)
        index, n_items = self.training, len(self.encoding.ranks)
        items = np.full((len(first), min(_N_CANDIDATES, n_items)), -1, np.int32)
        values = np.zeros((*items.shape, N_SIGNALS + 1 + 2 * len(_NTH)), np.float32)
        found = Candidates(items, values, np.zeros((len(first), N_SIGNALS), np.float32))
        votes = aligned_zeros((n_items, N_CHANNELS), np.float32)
        _gather(index, self.weights, blend, rows, first, known, stop, now, votes, found, scores)
        context = [np.log(found.context), *self._habits(rows, first, stop, now)]
        return found._replace(context=np.column_stack(context).astype(np.float32))

    def _habits(self, rows: Rows, first: Indices, stop: Indices, now: Floats) -> list[Array]:
        """What each history says of its user, ending with its latest items' mean features."""

        def mean(column: Array, n: int | Indices) -> Floats:
            begin = np.maximum(stop - n, first)
            sums = np.add.reduceat(np.append(column, 0.0), np.column_stack([begin, stop]).ravel())
            return sums[::2] / (stop - begin)

        def run_length(starts: Array) -> Indices:
            return stop - np.maximum.accumulate(starts * np.arange(len(starts)))[stop - 1]

        recent = np.maximum(stop[:, None] - np.arange(1, 7), first[:, None])
        own, lengths, last = self.training.item_features, stop - first, rows.times[stop - 1]
        times = [now, rows.times[first], self.encoding.last_time, *rows.times[recent[:, 1:].T]]
        columns = rows.steps == 0, rows.ratings, own[rows.items, 0]
        sessions = (rows.steps == BOUNDARY) | (np.diff(rows.times, prepend=0) > 1800)
        return [
            *np.log([lengths, run_length(rows.steps > 0), run_length(sessions)]),
            *(np.log1p(np.abs(time - last)) for time in times),
            *(mean(column, n) for column in columns for n in (12, lengths)),
            np.log(mean(sessions, lengths)),
            now == last,
            rows.steps[stop - 1] == 0,
            rows.ratings[recent[:, :3]],
            own[rows.items[recent]].mean(axis=1),
        ]

    def features(self, found: Candidates) -> Array:
        """(queries, candidates, features), for the network."""
        values = np.abs(found.values)
        values[..., : N_SIGNALS + 1] *= 50
        values = np.copysign(np.log(values + 1), found.values)
        own = self.training.item_features[found.items]
        apart = np.abs(own - found.context[:, None, -own.shape[2] :])
        is_dense = found.items[..., None] < self.weights.shape[1]
        return np.concatenate([values, own, apart, is_dense], axis=2, dtype=np.float32)


@reordering_kernel
def _gather(
    index: Index,
    weights: Array,
    blend: Array,
    history: Rows,
    first: Indices,
    known: Indices,
    stop: Indices,
    now: Floats,
    votes: Array,
    found: Candidates,
    scores: Array,
) -> None:
    """Each signal is divided by its norm over the unseen items, which goes into the context."""
    n_dense = weights.shape[1]
    dense = np.zeros((_N_DENSE, n_dense), np.float32)
    popularity = np.expm1(index.item_features[:n_dense, :3].T)
    recency, blended = np.zeros(len(votes), np.float32), np.zeros(len(votes), np.float32)
    pool, nothing = np.arange(len(votes), dtype=np.int32), spread(np.float32(0))
    for query in range(len(first)):
        fresh = first[query] + known[query]
        advance(dense, weights, history, fresh, stop[query])
        size = vote(
            index, history, first[query], stop[query], now[query], recency, votes, pool, n_dense
        )
        for k in range(0 if known[query] else 3):
            for item in range(n_dense):
                dense[k - 3, item] = popularity[k, item]
        seen = history.items[first[query] : stop[query]]
        for item in seen:
            store(votes, item, 0, nothing)
        norms = found.context[query]
        _blend(dense, votes, recency, pool[:size], blend, norms, blended)
        for k in range(size if len(scores) else 0):
            scores[query, pool[k]] = blended[k]
        for slot, k in enumerate(_best(blended[:size], found.items.shape[1])):
            item = found.items[query, slot] = pool[k]
            out = found.values[query, slot]
            for signal in range(_N_DENSE if item < n_dense else 0):
                out[signal] = dense[signal, item] / norms[signal]
            for channel in range(N_CHANNELS):
                out[_N_DENSE + channel] = votes[item, channel] / norms[_N_DENSE + channel]
            out[N_SIGNALS] = blended[k]
            times = index.times[index.starts[item] : index.starts[item + 1]]
            place = np.searchsorted(times, now[query])
            for j, nth in enumerate(_NTH):
                before = now[query] - times[place - nth] if place >= nth else _NEVER
                after = times[place + nth - 1] - now[query] if place + nth <= len(times) else _NEVER
                out[N_SIGNALS + 1 + 2 * j] = min(before, _NEVER)
                out[N_SIGNALS + 2 + 2 * j] = min(after, _NEVER)
        for item in pool[:size]:
            store(votes, item, 0, nothing)
            recency[item] = 0
        for item in seen:
            recency[item] = 0


@reordering_kernel
def _blend(
    dense: Array, votes: Array, recency: Array, pool: Codes, blend: Array, norms: Array, out: Array
) -> None:
    """out[k] is the blend for pool[k]. The pool starts with the dense items, in order."""
    squares, shares = spread(np.float32(0)), np.empty((1, N_CHANNELS), np.float32)
    for item in pool:
        squares = squares + load(votes, item, 0) * load(votes, item, 0)
    store(shares, 0, 0, squares)
    for channel in range(N_CHANNELS):
        norms[_N_DENSE + channel] = np.sqrt(shares[0, channel] + 1e-10)
        shares[0, channel] = blend[_N_DENSE + channel] / norms[_N_DENSE + channel]
    for k, item in enumerate(pool):
        out[k] = total(load(votes, item, 0) * load(shares, 0, 0))
    for k in range(_N_DENSE):
        signal, square = dense[k], np.float32(1e-10)
        for item in range(len(signal)):
            value = signal[item] * np.float32(recency[item] == 0)
            square += value * value
        norms[k] = np.sqrt(square)
        share = blend[k] / norms[k]
        for item in range(len(signal)):
            out[item] += share * signal[item]
    for item in range(dense.shape[1]):
        out[item] = _SEEN if recency[item] else out[item]


@reordering_kernel
def _best(scores: Array, count: int) -> Codes:
    """The places of the highest scores, in no order. Bisection vectorises, unlike a partition."""
    low, high = np.float32(_SEEN + 0.5), np.float32(-_SEEN)
    for _ in range(24):
        middle, above = (low + high) / np.float32(2), 0
        for k in range(len(scores)):
            above += scores[k] > middle
        low, high = (middle if above >= count else low), (middle if above <= count else high)
        if above == count:
            break
    best, n_best = np.empty(count, np.int32), 0
    for floor, ceiling in ((high, np.float32(np.inf)), (low, high)):
        for k in range(len(scores)):
            if n_best < count and floor < scores[k] <= ceiling:
                best[n_best], n_best = k, n_best + 1
    return best[:n_best]
