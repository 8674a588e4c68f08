"""Any fitted model's top items. The lists that are scored and those that are served are these."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from rlsvdpp.corrections.view import View
from rlsvdpp.datasets.history import History, ListQueries
from rlsvdpp.datasets.ratings import Pairs
from rlsvdpp.datasets.shuffling import id_hashes
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.models.liking import Liking
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices, Mask
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.machine import limited_blas

_SCORES_PER_BLOCK = 2**19
_FEWEST_USERS_PER_BLOCK = 32  # With fewer, the matrix product waits for memory.
_SPARE_CANDIDATES = 300
"""How far down the base's ranking an item may start and still be lifted by a correction."""
_BLOCKS_AHEAD = 8
Result = TypeVar("Result")


@dataclass(frozen=True)
class Lister:
    base: Fitted
    corrector: Any
    relevant: float
    seed: int

    def in_blocks(
        self, work: Callable[[slice], Result], count: int, threads: int
    ) -> Iterator[Result]:
        """The work for `count` lists, in order. A slow reader holds the threads back."""
        size = max(_FEWEST_USERS_PER_BLOCK, _SCORES_PER_BLOCK // self.base.train.n_items)
        blocks = [slice(first, first + size) for first in range(0, count, size)]
        if len(blocks) < 2:  # One list is quicker than starting threads.
            yield work(slice(0, count))
            return
        with limited_blas(1), ThreadPoolExecutor(threads) as pool:
            for first in range(0, len(blocks), _BLOCKS_AHEAD * threads):
                yield from pool.map(work, blocks[first : first + _BLOCKS_AHEAD * threads])

    def top(
        self,
        queries: ListQueries,
        n: int,
        order: str,
        explore: float = 0,
        barred: Mask | None = None,
        fresh: Mask | None = None,
    ) -> tuple[Codes, Floats]:
        """Unseen items and their scores, shaped (queries, n). A short list ends in −1s.

        `barred` marks items that no list may hold, and `fresh` the queries whose history has
        rows that training had not.
        """
        for ranker in (self.corrector, self.base.scorer):
            if hasattr(ranker, "score_items"):
                return self.best(ranker.score_items(queries), queries.history, n, barred)
        times = self.times_of(queries)
        ratings = plain = self.base.score_all_items(queries.users, times)
        if fresh is not None:
            self._liking.fold_in(plain, queries, np.flatnonzero(fresh))
        if explore:
            ratings = plain + explore * self.base.scorer.uncertainty_all_items(queries.users, times)
        scores_of = self._liking.of(queries) if order == "liking" else np.asarray
        if self.corrector is None:
            return self.best(scores_of(ratings), queries.history, n, barred)
        alike = getattr(self.corrector, "shifts_items_alike", False)
        spare = 0 if alike and order == "rating" else _SPARE_CANDIDATES
        items, scores = self.best(scores_of(ratings), queries.history, n + spare, barred)
        rows, listed = np.nonzero(items >= 0)[0], items[items >= 0]
        # A fresh history has moved the ratings already, and would count twice.
        offsets = self._offsets(queries, times, rows, listed, plain[rows, listed], alike)
        ratings[rows, listed] += offsets if fresh is None else offsets * ~fresh[rows]
        scores[items >= 0] = scores_of(ratings)[rows, listed]
        best = np.argsort(-scores, kind="stable")[:, :n]
        return np.take_along_axis(items, best, 1), np.take_along_axis(scores, best, 1)

    def times_of(self, queries: ListQueries) -> Floats | None:
        """Unless they are given: a second after the history, or after all training rows."""
        history, train = queries.history, self.base.train
        if train.times is None or queries.times is not None:
            return queries.times
        assert history.times is not None
        times = np.full(len(history.stop), train.last_time)
        has_rows = history.stop > history.first
        times[has_rows] = history.times[history.stop[has_rows] - 1]
        return times + 1

    def _offsets(
        self,
        queries: ListQueries,
        times: Floats | None,
        rows: Indices,
        items: Codes,
        ratings: Floats,
        alike: bool,
    ) -> Floats:
        past = queries.history
        pairs = Pairs(queries.users[rows], items, None if times is None else times[rows])
        clipped = ratings.clip(*self.base.scale)
        history = replace(past, first=past.first[rows], stop=past.stop[rows])
        offsets = self.corrector.offsets(
            View(self.base, pairs, clipped, history)
        ).of_first_setting()
        # An item that is shifted back inside the scale ranks by its prediction.
        excess = 0 if alike else ratings - clipped
        return offsets - np.where(excess * offsets < 0, excess, 0)

    def best(
        self, scores: Array, history: History, n: int, barred: Mask | None
    ) -> tuple[Codes, Floats]:
        n = min(n, scores.shape[1])
        items, listed = np.full((len(scores), n), -1, np.int32), np.full((len(scores), n), -np.inf)
        barred = np.zeros(scores.shape[1], np.bool_) if barred is None else barred
        seen = history.items, history.first, history.stop
        _fill_heaps(np.ascontiguousarray(scores), self._precedence, barred, *seen, items, listed)
        order = np.lexsort((self._precedence[items], listed))[:, ::-1]
        return np.take_along_axis(items, order, 1), np.take_along_axis(listed, order, 1)

    @cached_property
    def _precedence(self) -> Array:
        """It settles ties. Ids could favour held-out items, as when new items have high ones."""
        return id_hashes(self.base.train.item_ids, self.seed)

    @cached_property
    def _liking(self) -> Liking:
        return Liking(self.base, self.relevant)


@kernel
def _fill_heaps(
    scores: Array,
    precedence: Array,
    barred: Mask,
    seen: Codes,
    first: Indices,
    stop: Indices,
    items: Codes,
    listed: Floats,
) -> None:
    """Each row of (listed, items) is a heap with the worst of the best at its root."""
    n, seen_by = items.shape[1], np.full(scores.shape[1], -1)
    for row in range(len(scores)):
        for k in range(first[row], stop[row]):
            seen_by[seen[k]] = row
        heap, held = listed[row], items[row]
        for item in range(scores.shape[1]):
            score = scores[row, item]
            if score < heap[0] or not score > -np.inf or seen_by[item] == row or barred[item]:
                continue
            if not (heap[0], precedence[held[0]]) < (score, precedence[item]):
                continue
            place = 0
            while 2 * place + 1 < n:
                child = 2 * place + 1
                if child + 1 < n and (heap[child + 1], precedence[held[child + 1]]) < (
                    heap[child],
                    precedence[held[child]],
                ):
                    child += 1
                if (score, precedence[item]) < (heap[child], precedence[held[child]]):
                    break
                heap[place], held[place], place = heap[child], held[child], child
            heap[place], held[place] = score, item
