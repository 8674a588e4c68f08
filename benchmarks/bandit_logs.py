"""bandit-replay and bandit-next on large synthetic logs: python benchmarks/bandit_logs.py.

Whole processes are timed, with default policies. The logs have 34 items and unequal propensities.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from measuring import median_run, ratio, run_command, seconds, show
from pyarrow import csv

SIZES, N_ITEMS = (1_000_000, 10_000_000), 34


def write_log(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    rates, shares = random.uniform(0.01, 0.05, N_ITEMS), random.dirichlet(np.full(N_ITEMS, 20))
    items = random.choice(N_ITEMS, rows, p=shares)
    columns = {
        "time": 1_700_000_000 + np.arange(rows) // 10,
        "item": items,
        "click": (random.random(rows) < rates[items]).astype(np.int8),
        "propensity": shares[items].round(6),
    }
    csv.write_csv(pa.table(columns), path)


def main() -> None:
    rows = {"bandit-replay": [], "bandit-next": []}
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            write_log(log := Path(folder, "log.csv"), size)
            for command, runs in rows.items():
                runs.append(median_run(partial(run_command, command, log), repeats=3))
    cells = [
        [name, seconds(a.seconds), seconds(b.seconds), ratio(b.seconds, a.seconds), memory]
        for name, (a, b) in rows.items()
        for memory in [f"{b.megabytes / 1000:.2f} GB"]
    ]
    show("Large logs", ["Command", "1M rows", "10M rows", "Ratio", "Peak memory"], cells)


if __name__ == "__main__":
    main()
