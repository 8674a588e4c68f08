"""A trained model that answers for any user and item."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlsvdpp.corrections.base import SavableCorrection
from rlsvdpp.corrections.history import FittedBase, View, training_past
from rlsvdpp.datasets.queries import Queries, Requests, after_last_rating, codes_in
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.datasets.respelling import as_known, locate_requests
from rlsvdpp.models.base import UncertainModel
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.progress import Progress, notes, silent

_SCORES_PER_BLOCK = 2**20
_FEWEST_USERS_PER_BLOCK = 32  # With fewer, the matrix product waits for memory.


@dataclass(frozen=True)
class Predictor:
    """Corrections see the training ratings alone, so no answer depends on the other requests."""

    base_name: str
    correction_name: str
    base: FittedBase
    correction: SavableCorrection | None
    titles: Mapping[str, str]
    provenance: Mapping[str, Any]
    """The data's name, the config and the version that made it."""

    @property
    def largest_rating(self) -> float:
        return max(map(abs, self.base.scale))

    def predict(self, requests: Requests) -> dict[str, Array]:
        train = self.base.train
        _refuse_if_doubtful(train, requests, *self.provenance.get("id_columns", (0, 1)))
        queries = locate_requests(train, requests)
        predictions = self.base.predict(queries)
        if self.correction is not None:
            shifts = self.correction.shifts(self._view(queries, predictions))
            predictions = shifts.applied(predictions, self.base.scale)
        columns = {
            "user": requests.user_ids[requests.users],
            "item": requests.item_ids[requests.items],
            "prediction": predictions,
            "known_user": queries.users >= 0,
            "known_item": queries.items >= 0,
        }
        if isinstance(self.base.model, UncertainModel):
            columns["std"] = self.base.model.predictive_std(queries)
        return columns

    def recommend(
        self, users: Sequence[str] | None, n: int, explore: float, progress: Progress = silent
    ) -> Iterator[dict[str, Array]]:
        """Blocks of the best `n` unrated items for each user, or for all users where None."""
        if n < 1:
            raise InputError(f"The number of items must be at least 1, not {n}.")
        if not 0 <= explore < np.inf:
            raise InputError(f"The weight of exploration must be 0 or more, not {explore}.")
        if explore and not isinstance(self.base.model, UncertainModel):
            raise InputError(
                f"Exploring needs a model that knows its uncertainty, and {self.base_name} does "
                "not. Train one with --base bayes."
            )
        train = self.base.train
        user_ids = train.user_ids if users is None else np.array(list(users), object)
        codes = codes_in(train.user_ids, user_ids)
        if len(places := np.flatnonzero(codes < 0)):
            codes = codes_in(train.user_ids, as_known(train.user_ids, user_ids, places))
        if len(unknown := user_ids[codes < 0]):
            notes.info(
                "Unknown users get the items that users in general like best: %s%s",
                ", ".join(unknown[:5]),
                f" and {len(unknown) - 5:,} more" if len(unknown) > 5 else "",
            )
        size = max(_FEWEST_USERS_PER_BLOCK, _SCORES_PER_BLOCK // train.n_items)
        for first in range(0, max(len(codes), 1), size):
            rows, items, scores = self._shortlist(codes[first : first + size], n, explore)
            order = np.lexsort((-scores, rows))  # Stable, so ties go to the earlier item id.
            ranks = np.arange(len(rows)) - np.searchsorted(rows, rows) + 1
            best = order[ranks <= n]
            item_ids = train.item_ids[items[best]]
            block = {
                "user": user_ids[first + rows[best]],
                "rank": ranks[ranks <= n],
                "item": item_ids,
                "score": scores[best],
            }
            if self.titles:
                block["title"] = np.array([self.titles.get(item, "") for item in item_ids], object)
            yield block
            progress("Ranking", min(first + size, len(codes)), len(codes))

    def _view(self, queries: Queries, predictions: Floats) -> View:
        return View(self.base, queries, predictions, training_past(self.base.train, queries))

    def _shortlist(self, users: Codes, n: int, explore: float) -> tuple[Indices, Codes, Floats]:
        """Row in `users`, item and score of the unrated items that the base puts first.

        Scores are not clipped, since the top of the scale would tie the best items.
        """
        train, model = self.base.train, self.base.model
        times = None if train.times is None else after_last_rating(train, users)
        scores = plain = model.score_all_items(users, times)
        if explore and isinstance(model, UncertainModel):
            scores = plain + explore * model.uncertainty_all_items(users, times)
        for row in np.flatnonzero(users >= 0):
            rated = train.items[train.starts[users[row]] : train.starts[users[row] + 1]]
            scores[row, rated] = -np.inf
        spare = 0 if self.correction is None else self.correction.spare_candidates
        place = max(train.n_items - n - spare, 0)
        cutoffs = np.maximum(np.partition(scores, place, axis=1)[:, place], np.finfo(float).min)
        rows, columns = np.divmod(np.flatnonzero(scores >= cutoffs[:, None]), train.n_items)
        items, listed = columns.astype(np.int32), scores[rows, columns]
        if self.correction is not None and times is not None:
            queries = Queries(users[rows], items, times[rows], items)
            clipped = plain[rows, items].clip(*self.base.scale)
            shifts = self.correction.shifts(self._view(queries, clipped)).of_first_setting()
            listed += shifts
            if spare:  # An item that is shifted back inside the scale ranks by its prediction.
                excess = plain[rows, items] - clipped
                listed -= np.where(excess * shifts < 0, excess, 0)
        return rows, items, listed


def _refuse_if_doubtful(train: Ratings, requests: Requests, user: object, item: object) -> None:
    """Pairs without a header may be laid out as the model's ratings were, at these positions."""
    if not (isinstance(user, int) and isinstance(item, int)) or (user, item) == (0, 1):
        return
    doubtful = max(user, item) < requests.unnamed_columns
    if doubtful and (user, item) == (1, 0):  # Unless the ids themselves rule it out.
        as_items = codes_in(train.item_ids, requests.user_ids)[requests.users] >= 0
        as_users = codes_in(train.user_ids, requests.item_ids)[requests.items] >= 0
        doubtful = bool((as_items & as_users).any())
    if doubtful:
        raise InputError(
            "The pairs have no header, and the model's ratings did not start with user and item. "
            f"Add a header, or --set 'data.columns={{user: {user}, item: {item}}}' or the like."
        )
