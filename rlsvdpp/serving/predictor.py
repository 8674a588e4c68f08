"""A trained model that answers for any user and item."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from rlsvdpp.config.data import Columns, DataConfig
from rlsvdpp.corrections.contract import corrected
from rlsvdpp.corrections.view import training_view
from rlsvdpp.datasets.queries import Requests
from rlsvdpp.datasets.respelling import locate_requests
from rlsvdpp.evaluation.lists import Lister
from rlsvdpp.evaluation.task import lowest_relevant
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runtime.arrays import Array
from rlsvdpp.runtime.errors import InputError


class About(msgspec.Struct, kw_only=True):
    """What a model file says of its model. Version 1 has none of the fields with defaults."""

    base: str
    correction: str
    """The kinds, by which their classes are found."""
    provenance: dict[str, Any]
    """The data's name, the settings and the release that made it."""
    label: str = ""
    reading: DataConfig | None = None
    relevant: float | str | None = None
    order: str = "liking"
    query_time: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Predictor:
    """Corrections see the training ratings alone, so no answer depends on the other requests."""

    about: About
    base: Fitted
    corrector: Any
    titles: Mapping[str, str] = field(default_factory=dict)
    unsavable: str = ""
    """The name of a part that only pickle could store."""

    @property
    def reading(self) -> DataConfig | None:
        """How the training file was read."""
        user, item = self.about.provenance.get("id_columns", (0, 1))
        if self.about.reading is not None or (user, item) == (0, 1):
            return self.about.reading
        return DataConfig(columns=Columns(user=user, item=item))

    @cached_property
    def lister(self) -> Lister:
        relevant = lowest_relevant(self.about.relevant, self.base.scale)
        return Lister(self.base, self.corrector, relevant, self.about.seed)

    def require_ratings(self) -> None:
        if not self.base.predicts_ratings:
            raise InputError(
                f"{self.about.label} ranks items and predicts no ratings: use recommend."
            )

    def predict(self, requests: Requests) -> dict[str, Array]:
        queries = locate_requests(self.base.train, requests)
        predictions = self.base.predict(queries)
        if self.corrector is not None:
            predictions = corrected(self.corrector, training_view(self.base, queries, predictions))
        columns = {
            "user": requests.user_ids[requests.users],
            "item": requests.item_ids[requests.items],
            "prediction": predictions,
            "known_user": queries.users >= 0,
            "known_item": queries.items >= 0,
        }
        if hasattr(self.base.scorer, "predictive_std"):
            columns["std"] = self.base.scorer.predictive_std(queries)
        if not np.isfinite(predictions).all():
            raise InputError("The model gives predictions that are not numbers; it is damaged.")
        return columns
