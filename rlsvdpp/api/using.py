"""`predict` and `recommend`: a model's answers to files or DataFrames."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rlsvdpp.config.data import DataConfig
from rlsvdpp.evaluation.task import Block
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.progress import Progress, notes, silent
from rlsvdpp.serving.predictor import Predictor
from rlsvdpp.serving.recommending import Wish, item_lists, user_lists


def predict(model: Predictor, pairs: Any, data: DataConfig) -> Block:
    from rlsvdpp.datasets.reading import read_requests

    model.require_ratings()
    largest = max(map(abs, model.base.scale))
    columns = model.predict(read_requests(pairs, data, largest, model.reading, model.base.train))
    if unknown := int((~(columns["known_user"] & columns["known_item"])).sum()):
        notes.info("Pairs with an unknown user or item, scored by what is known: %s", unknown)
    return columns


def recommend(
    model: Predictor,
    wish: Wish,
    data: DataConfig,
    users: Sequence[str] | None = None,
    history: Any = None,
    items: Any = None,
    similar_to: Sequence[str] | None = None,
    progress: Progress = silent,
) -> Iterator[Block]:
    """`history` and `items` are files or DataFrames."""
    if items is not None:
        from rlsvdpp.datasets.reading import read_items

        wish = replace(wish, items=read_items(items, remembered=model.reading))
    if similar_to is not None:
        if users is not None or history is not None or wish.explore:
            raise InputError(
                "--similar-to lists items, so leave out --user, --history and --explore."
            )
        return item_lists(model, wish, similar_to)
    fresh = None
    if history is not None:
        from rlsvdpp.datasets.reading import read_history

        file = read_history(history, data, model.reading, model.base.train)
        fresh, (low, high) = file.ratings, model.base.scale
        if not (file.has_ratings and model.base.train.is_rated):  # Each row counts as a like.
            fresh = replace(fresh, values=np.full(len(fresh), high - (high - low) / 8))
        elif fresh.values.min() < 2 * low - high or fresh.values.max() > high + (high - low) / 2:
            raise InputError(
                f"The history's ratings run from {fresh.values.min():g} to {fresh.values.max():g}, "
                f"and the model's from {low:g} to {high:g}. Give them on the model's scale."
            )
    return user_lists(model, wish, users, fresh, progress)
