"""The second stage: a small network, trained with a softmax over each query's candidates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rlsvdpp.models.sequence.signals import N_CONTEXT, N_FEATURES
from rlsvdpp.runtime.arrays import Array
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.simd import larger, load, spread, store, total

_WIDE, _NARROW = 64, 32
"""Whole SIMD lanes of 16."""
_RATE, _BATCH = 0.004, 3000
_PRIOR = 12_000
"""Weight decay is this, times the caution, over the number of queries."""
_SHAPES = [
    (N_FEATURES, _WIDE),
    (N_CONTEXT, _WIDE),
    (_WIDE + 1, 2 * (_WIDE + _NARROW)),
    (_WIDE, _NARROW),
]
N_WEIGHTS = sum(rows * columns for rows, columns in _SHAPES)
_LEVELS = 20
"""To a standard deviation. Inputs are held in one byte each."""


class Examples(NamedTuple):
    features: Array
    """(queries, candidates, features)."""
    context: Array
    offsets: Array
    """(queries, candidates), added to the network's scores. Padding has −inf."""
    targets: Array


def scaling_of(values: Array) -> Array:
    """Each column's mean and levels per unit. A column that hardly varies is ignored."""
    spread = values.std(axis=0, dtype=np.float64)
    levels = (spread > 1e-3) * _LEVELS / (spread + 0.02)
    return np.array([values.mean(axis=0, dtype=np.float64), levels], np.float32)


def quantised(values: Array, scaling: Array) -> Array:
    return ((values - scaling[0]) * scaling[1]).round().clip(-127, 127).astype(np.int8)


def layers_of(weights: Array) -> list[Array]:
    parts = np.split(weights, np.cumsum([rows * columns for rows, columns in _SHAPES])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, _SHAPES, strict=True)]


def forward(layers: list[Array], features: Array, context: Array) -> tuple[Array, ...]:
    """The scores, and then what `gradient` needs.

    The context sets both hidden layers' biases, and the weights that read the scores off them.
    """
    entry, context_entry, gates, middle = layers
    state = np.maximum(context @ context_entry / _LEVELS, 0)
    gate = state @ gates[:-1] + gates[-1]
    first = features.reshape(-1, N_FEATURES) @ (entry / _LEVELS)
    scores = np.zeros(features.shape[:2], np.float32)
    gate1, gate2 = gate[:, : 2 * _WIDE].copy(), gate[:, 2 * _WIDE :].copy()
    _activate(first, gate1, scores)
    second = first @ middle
    _activate(second, gate2, scores)
    return scores, state, first, gate1, second, gate2


def gradient(layers: list[Array], batch: Examples) -> Array:
    """Of −Σ target · log softmax(score + offset)."""
    features, context = batch.features.astype(np.float32), batch.context.astype(np.float32)
    scores, state, first, gate1, second, gate2 = forward(layers, features, context)
    scores += batch.offsets
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances *= batch.targets.sum(axis=1, keepdims=True) / chances.sum(axis=1, keepdims=True)
    errors = chances - batch.targets
    d_second = np.zeros_like(second)
    d_gate2 = _reverse(d_second, second, gate2, errors)
    d_first = d_second @ layers[3].T
    d_gate = np.hstack([_reverse(d_first, first, gate1, errors), d_gate2])
    parts = [
        features.reshape(-1, N_FEATURES).T @ d_first / _LEVELS,
        context.T @ (d_gate @ layers[2][:-1].T * (state > 0)) / _LEVELS,
        state.T @ d_gate,
        d_gate.sum(axis=0),
        first.T @ d_second,
    ]
    return np.concatenate([part.ravel() for part in parts])


def trained(
    examples: Examples,
    n_epochs: int,
    caution: float,
    random: np.random.Generator,
    on_step: Callable[[float], None],
) -> Array:
    """By AdamW, with a rate that warms up and then falls. Few examples leave the scores near 0."""
    weights = np.zeros(N_WEIGHTS, np.float32)
    layers = layers_of(weights)
    for layer, scale in zip(layers, (0.7, 0.7, 0.03, 1), strict=True):
        layer[:] = random.normal(0, scale / len(layer) ** 0.5, layer.shape)
    n_queries, n_slots = examples.targets.shape
    size = max(min(_BATCH // n_slots, n_queries // 100), 32)
    order = np.concatenate([random.permutation(n_queries) for _ in range(n_epochs)])
    n_steps, decay = len(order) // size, caution * _PRIOR / (n_queries + 200)
    mean, square = np.zeros_like(weights), np.zeros_like(weights)
    for step in range(n_steps):
        chosen = order[step * size : (step + 1) * size]
        slope = gradient(layers, Examples(*(part[chosen] for part in examples)))
        mean += 0.1 * (slope - mean)
        square += max(0.01, 1 / (step + 1)) * (slope * slope - square)
        rate = _RATE * min((step + 1) / 50, 1 - step / n_steps)
        weights -= rate * (mean / (np.sqrt(square) + 1e-6) + decay * weights)
        if step % 100 == 0:
            on_step(step / n_steps)
    return weights


@kernel
def _activate(units: Array, gate: Array, scores: Array) -> None:
    """units ← relu(units + bias) and scores += units · out, with each query's gate [bias, out]."""
    width, n_slots, zero = units.shape[1], scores.shape[1], spread(np.float32(0))
    for query in range(len(scores)):
        for slot in range(n_slots):
            row, score = query * n_slots + slot, zero
            for k in range(0, width, 16):
                active = larger(load(units, row, k) + load(gate, query, k), zero)
                store(units, row, k, active)
                score = score + active * load(gate, query, width + k)
            scores[query, slot] += total(score)


@kernel
def _reverse(slopes: Array, units: Array, gate: Array, errors: Array) -> Array:
    """Carry `slopes` back through `_activate`, and return the gate's."""
    width, n_slots, d_gate = units.shape[1], errors.shape[1], np.zeros_like(gate)
    tiny = spread(np.float32(1e-20))
    for query in range(len(errors)):
        for slot in range(n_slots):
            row, error = query * n_slots + slot, spread(errors[query, slot])
            for k in range(0, width, 16):
                active = load(units, row, k)
                slope = load(slopes, row, k) + error * load(gate, query, width + k)
                slope = slope * (active / larger(active, tiny))
                store(slopes, row, k, slope)
                store(d_gate, query, k, load(d_gate, query, k) + slope)
                store(d_gate, query, width + k, load(d_gate, query, width + k) + error * active)
    return d_gate
