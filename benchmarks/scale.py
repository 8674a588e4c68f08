"""Every command as a whole process, and the Python API, on data of every size and shape."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import HERE, Run, median_run, ratio, run_command, run_process, seconds, show
from peers import fit_seconds, run_on_rows, split_for
from shapes import SHAPES, write_shape

from rlsvdpp.config import load_config

DATA_SETS = ["ml-100k", "ml-1m", *(name for name in SHAPES if name != "many-items")]
_ALPHAS = ",".join(map(str, np.geomspace(1e-6, 0.3, 50)))
_GAMMAS = ",".join(map(str, np.linspace(0, 0.95, 20)))


def _cell(run: Run) -> str:
    return f"{seconds(run.seconds)}, {run.megabytes / 1000:.2f} GB"


def at_every_size(
    names: list[str], data_dir: Path, scratch: Path, peer_python: Path | None
) -> None:
    columns = {name: _jobs(name, data_dir, scratch, peer_python) for name in names}
    jobs = list(columns[names[0]])
    for part in (names[:4], names[4:]):
        if part:
            rows = [[job, *(columns[name][job] for name in part)] for job in jobs]
            show("Time and peak memory", ["Job", *part], rows)


def _jobs(name: str, data_dir: Path, scratch: Path, peer_python: Path | None) -> dict[str, str]:
    print(f"Timing {name}", file=sys.stderr)
    source = str(write_shape(name, scratch)) if name in SHAPES else name
    data = ["--config", "ml1m.yaml", "--data", source, "--data-dir", data_dir]
    split = split_for(load_config(None, {"data.source": source}), data_dir)

    def timed(*arguments: object) -> str:
        def start() -> Run:
            return run_command(*arguments)

        return _cell(median_run(start, 3) if name.startswith("ml-") else start())

    cells = {
        "evaluate": timed("evaluate", *data),
        "sweep, 1,000 settings": timed("sweep", *data, "--alpha", _ALPHAS, "--gamma", _GAMMAS),
    }
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        test, model, pairs = split.held_out, Path(folder, "model.npz"), Path(folder, "pairs.csv")
        cells["train-svdpp"] = timed("train-svdpp", *data)
        frame = pd.DataFrame({"user": test.user_ids[test.users], "item": test.item_ids[test.items]})
        frame.assign(time=test.times.astype(np.int64)).to_csv(pairs, index=False)
        cells["train-q --base svdpp --save"] = timed(
            "train-q", *data, "--base", "svdpp", "--save", model
        )
        cells["predict, the test part"] = timed("predict", "--model", model, pairs)
        users = [word for user in split.train.user_ids[:6040] for word in ("--user", user)]
        cells["recommend, up to 6,040 users"] = timed(
            "recommend", "--model", model, *(users if split.train.n_users > 6040 else [])
        )
        api = run_process(sys.executable, HERE / "api_run.py", pairs, source, data_dir).json
    cells |= {f"API {job}": seconds(value) for job, value in api.items()}
    if peer_python:
        cornac = run_on_rows(peer_python, "cornac_run.py", split).json
        ours = fit_seconds(split, "svd", 3 if name.startswith("ml-") else 1)
        cells["SVD fit against Cornac, seeded"] = ratio(cornac["one_thread"], ours)
        cells["SVD fit against Cornac, all cores"] = ratio(cornac["all_cores"], ours)
    return cells


def start_up() -> None:
    rows = [["--help", _cell(median_run(lambda: run_command("--help"))), ""]]
    for label, command in {"evaluate (the demo)": "evaluate", "bandit-sim": "bandit-sim"}.items():
        with tempfile.TemporaryDirectory() as cache:
            first = run_command(command, NUMBA_CACHE_DIR=cache)
        rows.append([label, _cell(median_run(lambda c=command: run_command(c))), _cell(first)])
    show("Start-up", ["Command", "Compiled", "First run, with compilation"], rows)
