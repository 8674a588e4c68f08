"""Lists from a trained model: for users, with or without fresh rows, and for items."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rlsvdpp.datasets.history import History, ListQueries, whole_history
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.datasets.respelling import respelt_codes
from rlsvdpp.datasets.shuffling import ties_shuffled
from rlsvdpp.evaluation.task import Block
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Ids, Mask
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.machine import core_count
from rlsvdpp.runtime.progress import Progress, counted, notes, silent
from rlsvdpp.serving.predictor import Predictor

_FEW_RATERS = 10
_MAX_THREADS = 4  # Each holds a block of scores, and more would only wait for the printing.


@dataclass(frozen=True)
class Wish:
    """What a list is to be like."""

    n: int = 10
    order: str | None = None
    """None means the order that the model was validated with."""
    explore: float = 0
    items: Mapping[str, str] | None = None
    """The only candidates, each with its title or with ''."""


def user_lists(
    model: Predictor,
    wish: Wish,
    users: Sequence[str] | None,
    fresh: Ratings | None = None,
    progress: Progress = silent,
) -> Iterator[Block]:
    """For the users, or else those of the `fresh` rows, or else all. Seen items are left out."""
    train, lister = model.base.train, model.lister
    barred, titles = _candidates(model, wish)
    user_ids = (fresh or train).user_ids if users is None else np.array(list(users), object)
    codes = respelt_codes(train.user_ids, user_ids)
    history, is_fresh = whole_history(train, codes), None
    if fresh is not None:
        history, is_fresh = _with_fresh(model, history, codes, user_ids, fresh)
    if len(unknown := user_ids[history.stop == history.first]):
        more = f" and {len(unknown) - 5:,} more" if len(unknown) > 5 else ""
        listed = ", ".join(unknown[:5]) + more
        notes.info("Unknown users get the items that users in general like best: %s", listed)

    def block(rows: slice) -> Block:
        own = replace(history, first=history.first[rows], stop=history.stop[rows])
        queries = ListQueries(codes[rows], None, own)
        if model.about.query_time:
            queries = replace(queries, times=lister.times_of(queries))
        fresh_rows = None if is_fresh is None else is_fresh[rows]
        best = lister.top(
            queries, wish.n, wish.order or model.about.order, wish.explore, barred, fresh_rows
        )
        progress("Ranking", min(rows.stop, len(codes)), len(codes))
        return _block("user", user_ids[rows], *best, train, titles)

    yield from lister.in_blocks(block, len(codes), min(core_count(), _MAX_THREADS))


def item_lists(model: Predictor, wish: Wish, items: Sequence[str]) -> Iterator[Block]:
    train, (barred, titles) = model.base.train, _candidates(model, wish)
    ids = np.array(list(items), object)
    codes = respelt_codes(train.item_ids, ids)
    if (codes < 0).any():
        raise InputError(f"The model knows no item with the id '{ids[codes < 0][0]}'.")
    similar = getattr(model.base.scorer, "similar_items", None) or _similarity(model.base)

    def block(rows: slice) -> Block:
        own, places = codes[rows], np.arange(len(codes[rows]))
        scores = np.array([similar(item) for item in own.tolist()]).reshape(-1, train.n_items)
        itself = History(own, own, None, np.ones(len(own)), places, places + 1)
        best = model.lister.best(scores, itself, wish.n, barred)
        return _block("similar_to", ids[rows], *best, train, titles)

    yield from model.lister.in_blocks(block, len(codes), min(core_count(), _MAX_THREADS))


def _similarity(base: Fitted) -> Callable[[int], Floats]:
    """The cosine of the items' raters, times that of their factors where the model has any."""
    from scipy import sparse  # It is slow to import, and users' lists do without it.

    train = base.train
    ones = sparse.csr_array((np.ones(len(train), np.bool_), train.items, train.starts))
    raters, counts = ones.tocsc(), np.bincount(train.items)
    factors = getattr(base.scorer, "item_factors", np.zeros((train.n_items, 0)))
    lengths = np.linalg.norm(factors, axis=1)

    def similar(item: int) -> Floats:
        theirs = ones[raters.indices[raters.indptr[item] : raters.indptr[item + 1]]]
        shared = np.bincount(theirs.indices, minlength=train.n_items)
        scores = shared / (np.sqrt(counts * float(counts[item])) + _FEW_RATERS)
        if lengths[item]:
            cosines = factors @ factors[item] / np.maximum(lengths * lengths[item], 1e-300)
            scores *= (1 + cosines) / 2
        return scores

    return similar


def _candidates(model: Predictor, wish: Wish) -> tuple[Mask | None, Mapping[str, str]]:
    """The items that no list may hold, and titles. It checks the wish too."""
    scorer, item_ids = model.base.scorer, model.base.train.item_ids
    if wish.n < 1:
        raise InputError(f"The number of items must be at least 1, not {wish.n}.")
    if not 0 <= wish.explore < np.inf:
        raise InputError(f"The weight of exploration must be 0 or more, not {wish.explore}.")
    if wish.explore and not hasattr(scorer, "uncertainty_all_items"):
        raise InputError(
            f"Exploring needs a model that knows its uncertainty, and {model.about.base} does "
            "not. Train one with --base bayes."
        )
    if wish.order not in ("liking", "rating", None):
        raise InputError(f"order must be 'liking' or 'rating', not {wish.order!r}.")
    if wish.order == "rating":
        model.require_ratings()
    if wish.items is None:
        return None, model.titles
    codes = respelt_codes(item_ids, np.array(list(wish.items), object))
    if not (codes >= 0).any():
        raise InputError("The model knows none of the listed items.")
    if unknown := int((codes < 0).sum()):
        notes.info("Left out: %s that the model does not know.", counted(unknown, "listed item"))
    barred = np.ones(len(item_ids), np.bool_)
    barred[codes[codes >= 0]] = False
    given = zip(codes, wish.items.values(), strict=True)
    return barred, {**model.titles, **{item_ids[k]: text for k, text in given if k >= 0 and text}}


def _with_fresh(
    model: Predictor, known: History, codes: Codes, user_ids: Ids, fresh: Ratings
) -> tuple[History, Mask]:
    """Each query's training rows and fresh ones, by time. A fresh row replaces its pair's."""
    train = model.base.train
    fresh = ties_shuffled(fresh.without_repeats(), model.about.seed)
    fresh_items = respelt_codes(train.item_ids, fresh.item_ids)[fresh.items]
    if (fresh_items < 0).all():
        raise InputError("The model knows none of the history's items.")
    if unknown := int((fresh_items < 0).sum()):
        notes.info("Left out: %s whose item the model does not know.", counted(unknown, "row"))
    new_queries, new = whole_history(fresh, respelt_codes(fresh.user_ids, user_ids)).positions()
    new_queries, new = (each[fresh_items[new] >= 0] for each in (new_queries, new))
    old_queries, old = known.positions()
    pairs = old_queries * train.n_items + train.items[old]
    stays = ~np.isin(pairs, new_queries * train.n_items + fresh_items[new])
    old_queries, old = old_queries[stays], old[stays]
    queries, times = np.append(old_queries, new_queries), None
    if train.times is not None:
        later = model.lister.times_of(ListQueries(codes, None, known))
        assert later is not None
        given = later[new_queries] if fresh.times is None else fresh.times[new]
        times = np.append(train.times[old], given)
    order = np.lexsort((queries,) if times is None else (times, queries))
    ends = np.searchsorted(queries[order], np.arange(len(codes) + 1))
    items = np.append(train.items[old], fresh_items[new])
    values = np.append(train.values[old], fresh.values[new])
    history = History(codes[queries], items, times, values, ends[:-1], ends[1:])
    is_fresh = np.bincount(new_queries, minlength=len(codes)) > 0
    return history.taken(order, history.first, history.stop), is_fresh


def _block(
    key: str, ids: Ids, items: Codes, scores: Floats, train: Ratings, titles: Mapping[str, str]
) -> dict[str, Array]:
    rows, places = np.nonzero(items >= 0)
    item_ids = train.item_ids[items[rows, places]]
    block = {key: ids[rows], "rank": places + 1, "item": item_ids, "score": scores[rows, places]}
    if titles:
        block["title"] = np.array([titles.get(item, "") for item in item_ids], object)
    return block
