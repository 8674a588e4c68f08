"""How far each kernel is from its floor: the same memory traffic, with hardly any arithmetic."""

from pathlib import Path

import numpy as np
from measuring import median_seconds, ratio, show
from peers import fit_seconds, split_for

from rlsvdpp.config import load_config
from rlsvdpp.corrections.qtable import q_learning
from rlsvdpp.models.contract import Context
from rlsvdpp.models.svd import SVD, shuffled_visits
from rlsvdpp.runtime.arrays import Array, Floats
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.simd import WIDTH, aligned_zeros, load, prefetch, spread, store, total

_EPOCHS = 20


@kernel
def _touch(rows: Array, table: Floats, write: bool) -> float:
    seen = spread(0.0)
    for t in range(len(rows) - 8):
        row, soon, part = rows[t], rows[t + 8], spread(0.0)
        for f in range(0, table.shape[1], WIDTH):
            prefetch(table, soon, f)
            lane = load(table, row, f)
            if write:
                store(table, row, f, lane + lane)
            else:
                part = part + lane
        seen = seen + part
    return total(seen)


def _floor(rows: Array, shape: tuple[int, int], reads: int, updates: int) -> float:
    table, rows = aligned_zeros(shape), rows.astype(np.uint32)
    read, update = (
        median_seconds(lambda w=write: _touch(rows, table, w)) for write in (False, True)
    )
    return reads * read + updates * update


def against_floors(data_dir: Path) -> None:
    config = load_config("ml1m.yaml")
    split = split_for(config, data_dir)
    train, n_items = split.train, split.train.n_items
    visited = shuffled_visits(train, 0).items
    model = SVD().fit(train, Context())
    levels = (train.values - 1).astype(np.uint8)
    grid = np.linspace([0, 0], [0.1, 0.6], 128).T
    learning = (np.roll(levels, 1), levels, train.values, 5, grid, 1, lambda *step: None)
    jobs = {
        "SVD fit": (fit_seconds(split, "svd"), _floor(visited, (n_items, 100), 0, _EPOCHS)),
        "SVD++ fit": (
            fit_seconds(split, "svdpp"),
            _floor(visited, (n_items, 20), _EPOCHS, 2 * _EPOCHS),
        ),
        "SVD scoring": (
            median_seconds(lambda: model.score(train.pairs)),
            _floor(train.items, (n_items, 100), 1, 0),
        ),
        "Q-learning, 128 settings": (
            median_seconds(lambda: q_learning(*learning)),
            _floor(levels, (5, 128), 5, 1),
        ),
    }
    rows = [
        [job, *(f"{1e9 * each / len(train):.0f} ns" for each in times), ratio(*times)]
        for job, times in jobs.items()
    ]
    show("Time for each training rating of ml-1m", ["Kernel", "Measured", "Floor", "Ratio"], rows)
