"""Fitting the two stages, and scoring with them."""

from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta

from rlsvdpp.datasets.history import History, ListQueries
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.contract import Context, Estimator
from rlsvdpp.models.ease import checked_ranks, popularity_ranks
from rlsvdpp.models.popular import Popular, checked
from rlsvdpp.models.sequence import network
from rlsvdpp.models.sequence.examples import (
    EVEN_BLEND,
    ask,
    caution,
    first_guess,
    fitted_blend,
    sampled,
)
from rlsvdpp.models.sequence.folds import folds_of, kept_rows
from rlsvdpp.models.sequence.index import Encoding, index_of
from rlsvdpp.models.sequence.network import Examples, quantised, scaling_of
from rlsvdpp.models.sequence.regressions import N_MATRICES, dense_count, regressions
from rlsvdpp.models.sequence.signals import (
    N_CONTEXT,
    N_FEATURES,
    N_SIGNALS,
    RELATED,
    Candidates,
    Signals,
)
from rlsvdpp.runtime.arrays import Array
from rlsvdpp.runtime.seeds import random_stream

_BLOCK, _PILOT = 256, 2000
_SLOTS = 2_400_000
"""About how many candidates the networks see in an epoch, where the queries are not too many."""
_ROWS_PER_SLOT = 2500
"""Little data teaches as much from fewer candidates of each query."""
_SPARE_BYTES = 2.5e8
"""For the matrices of the pilot's folds, which would otherwise be fitted again."""


@dataclass(frozen=True)
class SequenceScorer:
    signals: Signals
    popularity: Array
    blend: Array
    feature_scaling: Array
    context_scaling: Array
    networks: Array
    query_time: Array
    """Whether the networks were told when their lists were shown."""

    def score_items(self, queries: ListQueries) -> Array:
        """Candidates score 2 or more, and the other items follow by the blend."""
        history, ranks = queries.history, self.signals.encoding.ranks
        asked = np.flatnonzero(history.stop > history.first)
        history = replace(history, first=history.first[asked], stop=history.stop[asked])
        shown = queries.times[asked] if self.query_time and queries.times is not None else None
        blended = np.zeros((len(asked), len(ranks)), np.float32)
        found = self.signals.candidates(history, shown, self.blend, blended)
        features = self.signals.features(found)
        inputs = quantised(features, self.feature_scaling)[:, None]
        context = quantised(found.context, self.context_scaling)[:, None]
        networks = [network.layers_of(weights) for weights in self.networks]
        # One query at a time, since BLAS rounds differently in batches of other sizes.
        for k, (items, guess) in enumerate(zip(found.items, first_guess(features), strict=True)):
            for layers in networks:
                guess += network.forward(layers, inputs[k], context[k])[0][0] / len(networks)
            blended[k, items[items >= 0]] = (guess - guess.min() + 2)[items >= 0]
        # Popularity settles what the history does not, as when it is empty.
        scores = np.tile(self.popularity, (len(queries.users), 1))
        scores[asked] += blended.take(ranks, axis=1)
        return scores

    def similar_items(self, item: int) -> Array:
        ranks, mean = self.signals.encoding.ranks, self.signals.encoding.mean
        codes, first = np.array([item], np.int32), np.array([0])
        scores = np.zeros((1, len(ranks)), np.float32)
        history = History(codes * 0, codes, None, np.array([mean]), first, first + 1)
        self.signals.candidates(history, None, RELATED, scores)
        return scores[0, ranks]

    def to_arrays(self) -> dict[str, Array]:
        arrays = {name: array for name, array in vars(self).items() if name != "signals"}
        weights = self.signals.weights.astype(np.float16)
        return arrays | {"ranks": self.signals.encoding.ranks, "weights": weights}


class Sequence(Estimator):
    label = "Sequence"
    predicts_ratings = False
    uses_order = True

    max_items: Annotated[int, Meta(ge=1, le=20_000)] = 4096
    """The most rated items, which the regressions cover. Votes cover all."""
    n_networks: Annotated[int, Meta(ge=0, le=64)] = 2
    n_epochs: Annotated[int, Meta(ge=1, le=100)] = 5

    def memory(self, train: Ratings) -> float:
        n_dense = dense_count(np.bincount(train.items), self.max_items)
        matrices = 4.0 * (N_MATRICES + 4) * n_dense**2 + min(_SPARE_BYTES, 250 * n_dense**2)
        return matrices + 150 * len(train) + min(4e3 * len(train), 6e8)

    def fit(self, train: Ratings, context: Context) -> SequenceScorer:
        with ThreadPoolExecutor(context.threads) as pool:
            blend, blocks = self._examples(train, context, pool)
            scalings, networks = self._networks(blocks, blend, context, pool)
            signals = self._signals(train, context, pool)
        for matrix in signals.weights:  # As a model file holds them.
            matrix[:] = matrix.astype(np.float16)
        counts, told = Popular().fit(train, context).counts, np.array(context.query_time)
        popularity = (1e-7 * counts / counts.max()).astype(np.float32)
        return SequenceScorer(signals, popularity, blend, *scalings, networks, told)

    def _signals(self, train: Ratings, context: Context, pool: Executor) -> Signals:
        encoding = Encoding(train, popularity_ranks(train, context.seed))
        index = index_of(train, encoding)
        n_dense = dense_count(np.diff(index.starts), self.max_items)
        return Signals(encoding, index, regressions(index, n_dense, pool))

    def _examples(
        self, train: Ratings, context: Context, pool: Executor
    ) -> tuple[Array, list[Examples]]:
        folds, blocks = folds_of(train, context), list[Examples]()
        n_queries = sum(len(fold.ends) for fold in folds)
        n_slots = max(min(_SLOTS // max(n_queries, 1), len(train) // _ROWS_PER_SLOT), 32)
        fitted: dict[int, Signals] = {}

        def signals_of(k: int) -> Signals:
            if k not in fitted:
                if sum(signals.weights.nbytes for signals in fitted.values()) > _SPARE_BYTES:
                    fitted.clear()
                fitted[k] = self._signals(kept_rows(train, folds[k].held), context, pool)
            return fitted[k]

        def pilot(k: int) -> tuple[Candidates, Array]:
            chosen = np.arange(0, len(folds[k].ends), len(folds[k].ends) // _PILOT + 1)
            return ask(signals_of(k), folds[k], chosen, EVEN_BLEND, context)

        def block(k: int, first: int) -> Examples:
            chosen = np.arange(first, min(first + _BLOCK, len(folds[k].ends)))
            found, targets = ask(signals_of(k), folds[k], chosen, blend, context)
            random = random_stream(context.seed, "sequence", "sample", k, first)
            return sampled(signals_of(k), found, targets, n_slots, random)

        blend = fitted_blend(map(pilot, range(len(folds))))
        for k, fold in enumerate(folds):
            signals_of(k)
            for examples in pool.map(partial(block, k), range(0, len(fold.ends), _BLOCK)):
                blocks.append(examples)
                context.on_step(min(60 * _BLOCK * len(blocks) // n_queries, 60), 100)
            del fitted[k]
        return blend, [examples for examples in blocks if len(examples.targets)]

    def _networks(
        self, blocks: list[Examples], blend: Array, context: Context, pool: Executor
    ) -> tuple[tuple[Array, Array], Array]:
        if not blocks:
            scalings = np.zeros((2, N_FEATURES), np.float32), np.zeros((2, N_CONTEXT), np.float32)
            return scalings, np.zeros((0, network.N_WEIGHTS), np.float32)
        some = blocks[:: len(blocks) // 10 + 1]
        scalings = (
            scaling_of(np.concatenate([part.features[np.isfinite(part.offsets)] for part in some])),
            scaling_of(np.concatenate([part.context for part in blocks])),
        )
        for k, (features, shared, *rest) in enumerate(blocks):
            blocks[k] = Examples(
                quantised(features, scalings[0]), quantised(shared, scalings[1]), *rest
            )
        examples = Examples(*map(np.concatenate, zip(*blocks, strict=True)))
        blocks.clear()
        done = np.zeros(self.n_networks)

        def fit(k: int) -> Array:
            def on_step(share: float) -> None:
                done[k] = share
                context.on_step(60 + int(35 * done.mean()), 100)

            random = random_stream(context.seed, "sequence", "network", k)
            return network.trained(examples, self.n_epochs, caution(blend), random, on_step)

        networks = np.array(list(pool.map(fit, range(self.n_networks))), np.float32)
        return scalings, networks.reshape(-1, network.N_WEIGHTS)

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], train: Ratings) -> SequenceScorer:
        weights = checked(arrays, "weights", np.float16, N_MATRICES, None, None)
        if not 0 < weights.shape[1] == weights.shape[2] <= train.n_items:
            raise ValueError("the weights name items that the ratings lack")
        encoding = Encoding(train, checked_ranks(arrays, train))
        return SequenceScorer(
            Signals(encoding, index_of(train, encoding), weights.astype(np.float32)),
            checked(arrays, "popularity", np.float32, train.n_items),
            checked(arrays, "blend", np.float32, N_SIGNALS),
            checked(arrays, "feature_scaling", np.float32, 2, N_FEATURES),
            checked(arrays, "context_scaling", np.float32, 2, N_CONTEXT),
            checked(arrays, "networks", np.float32, None, network.N_WEIGHTS),
            checked(arrays, "query_time", np.bool_),
        )
