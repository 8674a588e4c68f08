"""From a fold's queries to what the blend and the network are fitted on."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from rlsvdpp.models.contract import Context
from rlsvdpp.models.sequence.folds import Fold
from rlsvdpp.models.sequence.network import Examples
from rlsvdpp.models.sequence.signals import COUNTS, N_SIGNALS, Candidates, Signals
from rlsvdpp.runtime.arrays import Array, Indices

EVEN_BLEND = np.full(N_SIGNALS, 1 / N_SIGNALS, np.float32)
_ENOUGH = 1000
"""Queries with a hit, to fit the blend."""


def first_guess(features: Array) -> Array:
    """The network learns what to add to this log of the blend."""
    return 1.5 * features[..., N_SIGNALS]


def ask(
    signals: Signals, fold: Fold, chosen: Indices, blend: Array, context: Context
) -> tuple[Candidates, Array]:
    """The chosen queries' candidates and targets. A query's n hits weigh 1 / √n each."""
    history = replace(
        fold.history, first=fold.history.first[chosen], stop=fold.history.stop[chosen]
    )
    times = history.times if context.query_time else None
    found = signals.candidates(history, None if times is None else times[history.stop], blend)
    queries, rows = replace(history, first=history.stop, stop=fold.ends[chosen]).positions()
    relevant = history.values[rows] >= context.relevant
    rows, queries = rows[relevant], queries[relevant]
    span = len(signals.encoding.ranks) + 1
    wanted = queries * span + signals.encoding.ranks[history.items[rows]]
    hits = np.isin(np.arange(len(chosen))[:, None] * span + found.items, wanted)
    return found, hits / np.bincount(queries, minlength=len(chosen)).clip(1)[:, None] ** 0.5


def caution(blend: Array) -> float:
    """1, rising to 10 as item counts take over the blend: the rest is then mostly noise."""
    return float(np.interp(blend[COUNTS].sum(), [0.7, 0.85], [1, 10]))


def fitted_blend(batches: Iterable[tuple[Candidates, Array]]) -> Array:
    """Non-negative least squares on enough batches, pulled towards an even blend."""
    gram, products, n_hits = np.eye(N_SIGNALS) * 10, np.zeros(N_SIGNALS), 0
    for found, targets in batches:
        values = found.values[..., :N_SIGNALS].reshape(-1, N_SIGNALS).astype(np.float64)
        gram += values.T @ values
        products += values.T @ targets.ravel()
        if (n_hits := n_hits + (targets > 0).any(axis=1).sum()) >= _ENOUGH:
            break
    root = np.linalg.cholesky(gram)
    blend = nnls(root.T, np.linalg.solve(root, products))[0]
    blend /= blend.sum() or 1
    blend += EVEN_BLEND * (0.05 + 20 / (1 + n_hits)) / caution(blend)
    return (blend / blend.sum()).astype(np.float32)


def sampled(
    signals: Signals, found: Candidates, targets: Array, n_slots: int, random: np.random.Generator
) -> Examples:
    """The queries with a hit, each with its hits and a priority sample of its other candidates."""
    queries = np.flatnonzero(targets.any(axis=1))
    real = found.items[queries] >= 0
    blended = np.where(real, found.values[queries, :, N_SIGNALS], -np.inf)
    appeal = 1 / (8 + np.argsort(np.argsort(-blended)))
    priority = real * appeal / (1 - random.random(real.shape)) + 1e9 * (targets[queries] > 0)
    order = np.argsort(-priority)
    bar = np.take_along_axis(priority, order[:, n_slots:], 1).max(axis=1, keepdims=True, initial=0)
    offsets = np.where(real, np.log(np.maximum(bar.clip(max=1) / appeal, 1)), -np.inf)
    at = queries[:, None], order[:, :n_slots]
    features = signals.features(
        Candidates(found.items[at], found.values[at], found.context[queries])
    )
    return Examples(
        features.astype(np.float16),
        found.context[queries],
        (np.take_along_axis(offsets, at[1], 1) + first_guess(features)).astype(np.float32),
        targets[at].astype(np.float32),
    )
