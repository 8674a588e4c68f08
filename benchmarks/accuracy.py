"""Every model on each data set and split, with myFM on the very same rows."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import Run, run_command, show
from peers import against_myfm, run_on_rows, split_for

from rlsvdpp.config import load_config

_U1 = {"data.source": "ml-100k/u1.base", "data.test": "ml-100k/u1.test", "split.kind": "files"}
_SEEDS = {"split.repeats": 3}
# Each with myFM's rank: that of its own examples for the data's size.
PROTOCOLS = {
    "ML-1M 80/20": (_SEEDS, 32),
    "ML-1M 90/10": (_SEEDS | {"split.test_fraction": 0.1}, 32),
    "ML-1M user-time": (_SEEDS | {"split.kind": "user-time"}, 32),
    "ML-100K u1": (_U1, 10),
    "ml-latest-small": ({"data.source": "ml-latest-small"}, 10),
}


def compare_models(data_dir: Path, work_dir: Path, peer_python: Path | None) -> None:
    table: dict[str, list[str]] = {}
    myfm = _myfm_runs(data_dir, peer_python) if peer_python else {}
    for name, (settings, _) in PROTOCOLS.items():
        options = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
        command = ["evaluate", "--config", "ml1m-best.yaml", "--data-dir", data_dir, *options]
        # Corrections on bayes would triple the run, so they are measured on one split alone.
        found = [
            json.loads(run_command(*command, *models, "--format", "json", work_dir=work_dir).output)
            for models in (
                ["--set", "bases=svd,svdpp", "--set", "corrections=q,trace"],
                ["--set", "bases=bayes", "--set", "corrections=[]"],
            )
        ]
        cells = {"Biases alone": f"{found[0]['references']['biases_rmse']:.4f}"}
        cells |= {row["model"]: f"{row['rmse']:.4f}" for run in found for row in run["results"]}
        cells["Bayes, seed 0"] = f"{found[1]['folds'][0]['rmse']:.4f}"
        if myfm:
            cells["myFM, seed 0"] = f"{myfm[name].json['rmse']:.4f}"
        for model, cell in cells.items():
            table.setdefault(model, []).append(cell)
    show("Test RMSE", ["Model", *PROTOCOLS], [[key, *row] for key, row in table.items()])


def tuned_baselines(data_dir: Path, work_dir: Path, repeats: int = 1) -> None:
    command = ["evaluate", "--config", "ml1m-tuned.yaml", "--data-dir", data_dir]
    options = ["--set", f"split.repeats={repeats}", "--format", "markdown"]
    print(run_command(*command, *options, work_dir=work_dir).output)


def _myfm_runs(data_dir: Path, peer_python: Path) -> dict[str, Run]:
    def run(name: str) -> Run:
        settings, rank = PROTOCOLS[name]
        split = split_for(load_config("ml1m-best.yaml", settings), data_dir)
        return run_on_rows(peer_python, "myfm_run.py", split, rank, 200)

    first, *others = PROTOCOLS
    runs = {first: run(first)}  # Alone on the machine, since ratios are taken from this one.
    against_myfm(data_dir, runs[first])
    with ThreadPoolExecutor(2) as pool:  # myFM uses one core.
        return runs | dict(zip(others, pool.map(run, others), strict=True))
