"""The ranking task: list the whole catalogue for each user, less the items that they have seen."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from rlsvdpp.config import Config
from rlsvdpp.datasets.history import ListQueries, whole_history
from rlsvdpp.datasets.splits import EmptyPartError
from rlsvdpp.evaluation.lists import Lister
from rlsvdpp.evaluation.outside import OutsideRows, outside_lists
from rlsvdpp.evaluation.task import Block, Measure, Metric, Task, lowest_relevant, scale_of
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runtime.arrays import Codes, Indices, Mask


@dataclass(frozen=True)
class RankingTask(Task):
    """An output is a list of training item codes for each user who has a relevant item."""

    references: ClassVar = {"popular": ("popular", {})}

    @staticmethod
    def metric(config: Config) -> Metric:
        return Metric(f"ndcg@{config.ranking.k[0]}", -1, 1.0)

    def run(self, base: Fitted, corrector: Any = None) -> Codes:
        lister, settings = Lister(base, corrector, self._threshold, self.seed), self.config.ranking
        firsts = self.split.held_out.starts[self._listed]
        users, times = self.split.queries.users[firsts], self.split.queries.times
        times = times[firsts] if times is not None and settings.query_time else None

        def block(rows: slice) -> Codes:
            history = whole_history(base.train, users[rows])
            queries = ListQueries(users[rows], None if times is None else times[rows], history)
            self.on_step(rows.start, len(users))
            return lister.top(queries, max(settings.k), settings.order)[0]

        def lists() -> Codes:
            return np.concatenate([*lister.in_blocks(block, len(users), self.threads)])

        if corrector is None and hasattr(base.scorer, "remembered"):
            return base.scorer.remembered([users, times, repr((settings, base.scale))], lists)
        return lists()

    def read(self, name: str, rows: OutsideRows) -> Codes:
        user_ids = self.split.held_out.user_ids[self._listed]
        return outside_lists(name, rows, self.split, user_ids, max(self.config.ranking.k))

    def measure(self, output: Codes, rows: Mask | None = None) -> Measure:
        relevant = self._relevant if rows is None else self._relevant & rows
        lists = np.searchsorted(self._listed, self.split.held_out.users[relevant])
        items = self.split.queries.items[relevant]
        ranks = np.full(len(items), np.inf)  # An item that training did not have is a miss.
        for place in range(output.shape[1]):
            ranks[(output[lists, place] == items) & (items >= 0)] = place + 1
        present, lists, counts = np.unique(lists, return_inverse=True, return_counts=True)
        first_hit = np.full(len(present), np.inf)
        np.minimum.at(first_hit, lists, ranks)
        values, gains = {}, {}
        for k in self.config.ranking.k:
            ideal = np.cumsum(1 / np.log2(np.arange(k) + 2))[np.minimum(counts, k) - 1]
            gains[k] = (ranks <= k) / np.log2(ranks + 1) / ideal[lists]
            hits = np.bincount(lists, ranks <= k, len(present))
            own = {"ndcg": gains[k], "recall": hits / counts, "precision": hits / k}
            own |= {"hit": hits > 0, "mrr": (first_hit <= k) / first_hit}
            for name, parts in own.items():
                values[f"{name}@{k}"] = float(parts.sum() / (len(present) or np.nan))
            shown = np.unique(output[present, :k])
            values[f"coverage@{k}"] = int((shown >= 0).sum()) / self.split.train.n_items
        return self._measured(values, relevant, gains[self.config.ranking.k[0]], 1 / counts[lists])

    def sizes(self) -> dict[str, float]:
        left_out = self.split.held_out.n_users - len(self._listed)
        counts = {"relevant_items": int(self._relevant.sum()), "test_users": len(self._listed)}
        threshold = {"relevant": self._threshold} if np.isfinite(self._threshold) else {}
        return super().sizes() | counts | {"users_left_out": left_out} | threshold

    def exported(self, outputs: Mapping[str, Codes]) -> Iterator[Block]:
        for name, lists in outputs.items():
            rows, places = np.nonzero(lists >= 0)
            yield {
                "user": self.split.held_out.user_ids[self._listed[rows]],
                "rank": places + 1,
                "item": self.split.train.item_ids[lists[rows, places]],
                "model": np.full(len(rows), name, object),
            }

    @cached_property
    def _threshold(self) -> float:
        given = self.config.ranking.relevant
        return lowest_relevant(given, scale_of(self.config, self.split.train))

    @cached_property
    def _relevant(self) -> Mask:
        relevant = self.split.held_out.values >= self._threshold
        if not relevant.any():
            raise EmptyPartError(
                f"No held-out rating reaches {self._threshold:g}, so no list can have a hit. "
                "Lower ranking.relevant, or set it to all."
            )
        return relevant

    @cached_property
    def _listed(self) -> Indices:
        return np.unique(self.split.held_out.users[self._relevant]).astype(np.int64)
