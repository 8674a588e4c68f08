import json
import re
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from builders import output_of, results_of, small, start, write_csv

import rlsvdpp

SLOW_GRID = ["--set", "svd.n_epochs=1500", "--set", "bases=svd", "--grid", "seed=0,1,2,3,4,5,6,7"]
PLUGIN = """import rlsvdpp
class Level(rlsvdpp.Estimator):
    value: float = 0
    def fit(self, train, context):
        return lambda pairs: self.value
"""


@pytest.fixture
def sweep(cli, tmp_path):
    write_csv(tmp_path / "r.csv", small(n_users=200))
    return lambda *args, **options: cli(
        "sweep", "--data", "r.csv", "--format", "json", *args, **options
    )


def wait_until(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, process.communicate()
        time.sleep(0.005)


@pytest.mark.parametrize("split", ["{kind: random}", "{kind: kfold, folds: 2}"])
def test_each_row_equals_the_single_run(cli, sweep, split):
    common = ["--set", f"split={split}", "--set", "corrections=q,shuffled,trace"]
    grid = ["--alpha", "1e-3,0.1", "--gamma", "0,0.5", "--grid", "svdpp.n_factors=2,5"]
    rows = results_of(sweep(*common, *grid))
    assert len(rows) == (1 + 2) * (4 + 4 + 1)
    for row in rows[::5]:
        setting = ["--alpha", row["alpha"] or 0, "--gamma", row["gamma"] or 0]
        setting += ["--set", f"svdpp.n_factors={row['svdpp.n_factors'] or 1}", "--format", "json"]
        single = results_of(cli("evaluate", "--data", "r.csv", *common, *setting))
        [same] = (s for s in single if all(s[k] == row[k] for k in ("base", "correction")))
        assert (same["rmse"], same["gain"]) == (row["rmse"], row["gain"])
        assert same["validation_rmse"] == row["validation_rmse"]


def test_validation_selects_for_each_kind_of_split_and_the_config_repeats_it(cli, sweep):
    grid = ["--grid", "split.kind=random,user-time", "--grid", "svd.lr_all=0.001,0.01"]
    run = sweep("--set", "bases=svd", *grid)
    selected = [row for row in results_of(run) if row["selected"]]
    paths = re.findall("Selected config: (.*)", run.stderr)
    assert {row["split.kind"] for row in selected} == {"random", "user-time"}
    for row, path in zip(selected, paths, strict=True):
        rivals = [r for r in results_of(run) if r["split.kind"] == row["split.kind"]]
        assert row["validation_rmse"] == min(r["validation_rmse"] for r in rivals)
        assert results_of(cli("evaluate", "-c", path, "--format", "json"))[1]["rmse"] == row["rmse"]
    config = Path(paths[0]).with_name("config.yaml")
    assert results_of(cli("sweep", "-c", config, "--format", "json")) == results_of(run)


def test_each_split_selects_for_itself_as_evaluate_does(tmp_path):
    path, settings = write_csv(tmp_path / "r.csv", small()), {"bases": "svd", "corrections": "q"}
    folds = rlsvdpp.evaluate(path, split={"repeats": 4}, **settings).attrs["folds"][1::2]
    winners = [(row["seed"], row["alpha"], row["gamma"]) for row in folds]
    assert len({winner[1:] for winner in winners}) > 1
    rows = rlsvdpp.sweep(path, grid={"seed": [0, 1, 2, 3]}, **settings)
    assert list(rows[rows.selected][["seed", "alpha", "gamma"]].itertuples(index=False)) == winners
    rows = rlsvdpp.sweep(path, split={"repeats": 4}, **settings)
    assert set(rows[rows.selected][["alpha", "gamma"]].itertuples(index=False)) == {
        winner[1:] for winner in winners
    }
    [selection] = rows.attrs["selections"]
    assert selection["rmse"] == pytest.approx(sum(row["rmse"] for row in folds) / 4)


def test_histories_and_random_states_do_not_compete(sweep):
    grid = ["--grid", "history=train,revealed", "--grid", "svd.random_state=1,2"]
    rows = results_of(sweep("--set", "bases=svd", "--set", "split.kind=user-time", *grid))
    assert len({(r["history"], r["svd.random_state"]) for r in rows if r["selected"]}) == 4


def test_a_grid_may_settle_what_other_keys_depend_on(sweep):
    grid = ["--grid", "split.kind=user-time,global-time", "--grid", "corrections=q,trace"]
    rows = results_of(sweep("--set", "history=revealed", "--alpha", 0.01, "--gamma", 0, *grid))
    assert len({(row["base"], row["correction"], row["split.kind"]) for row in rows}) == 8


def test_a_diverged_setting_is_a_marked_row(sweep):
    rows = results_of(sweep("--set", "corrections=[]", "--grid", "svd.lr_all=9,0.005"))
    svd = [(row["diverged"], row["selected"], row["rmse"] is None) for row in rows[:2]]
    assert svd == [(True, False, True), (False, True, False)]


def test_a_large_grid_is_summarised_for_people(cli, sweep):
    alphas = ",".join(str(k / 1000) for k in range(1, 51))
    assert len(results_of(sweep("--alpha", alphas))) == 400
    text = cli("sweep", "--data", "r.csv", "--alpha", alphas).stdout
    assert "of 400 rows" in text
    assert len(text.splitlines()) < 20


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (["svd.nfactors=1,2"], "Did you mean 'svd.n_factors'?"),
        (["bayes.n_sweeps=5,9"], "bayes.n_sweeps, which has no effect"),
        (["split.folds=3,4"], "split.folds, which has no effect"),
        (["ranking.query_time=true,false"], "which has no effect"),
        (["svd.kind=svd,biases"], "svd.kind must be one name"),
        (["seed="], "a list of its values"),
        (["svd=1,2"], "svd must hold"),
        (["seed=1", "seed=2"], "twice"),
        (["seed=1,-2"], "seed must be a whole number >= 0"),
        ([f"{key}={','.join(map(str, range(101)))}" for key in ("seed", "svd.n_epochs")], "limits"),
    ],
)
def test_a_bad_grid_is_refused(sweep, grid, message):
    options = [part for key in grid for part in ("--grid", key)]
    assert message in sweep(*options, status=2).stderr


def test_a_killed_sweep_resumes_and_repeats_no_fit(sweep, tmp_path):
    expected = results_of(sweep(*SLOW_GRID, "--jobs", 1, "--work-dir", "serial"))
    process = start("sweep", "--data", "r.csv", *SLOW_GRID, cwd=tmp_path)
    wait_until(lambda: len(list(tmp_path.glob("runs/scores/*.npz"))) >= 3, process)
    process.kill()
    process.communicate()
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*/*.npz")}
    run = sweep(*SLOW_GRID, "--jobs", 2)
    assert 0 < int(re.search(r"(\d+) run", run.stderr)[1]) <= 13
    assert results_of(run) == expected
    assert {path: path.stat().st_mtime_ns for path in finished} == finished


@contextmanager
def dask_process(folder, *args):
    with (folder / "dask.log").open("a") as log:
        command = [sys.executable, "-m", "dask", *map(str, args), "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def test_dask_gives_the_same_rows_although_a_worker_is_killed(sweep, tmp_path):
    expected = results_of(sweep(*SLOW_GRID, "--work-dir", "local"))
    cluster = tmp_path / "cluster"
    cluster.mkdir()
    contact = cluster / "scheduler.json"
    with ExitStack() as stack:
        options = ["--port", 0, "--scheduler-file", contact]
        scheduler = stack.enter_context(dask_process(cluster, "scheduler", *options))
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"), scheduler)
        address = json.loads(contact.read_text())["address"]
        worker = ["worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", cluster]
        only_worker = stack.enter_context(dask_process(cluster, *worker))
        options = ["--scheduler", address, "--format", "json"]
        client = start("sweep", "--data", "r.csv", *SLOW_GRID, *options, cwd=tmp_path)
        stack.callback(client.kill)
        wait_until(lambda: list(tmp_path.glob("runs/scores/*.npz")), client)
        only_worker.kill()
        assert len(list(tmp_path.glob("runs/scores/*.npz"))) < 16
        stack.enter_context(dask_process(cluster, *worker))
        assert json.loads(output_of(client))["results"] == expected
        (tmp_path / "mine.py").write_text(PLUGIN)
        own = ["--plugin", "mine.py", "--set", "bases=Level", "--grid", "models.Level.value=2,3"]
        remote = sweep(*own, "--scheduler", address, "--work-dir", "remote")
        assert results_of(remote) == results_of(sweep(*own, "--work-dir", "local"))

        endless = ["--set", "svd.n_epochs=99999", "--set", "bases=svd", "--work-dir", "remote"]
        client = start("sweep", "--data", "r.csv", *endless, *options, cwd=tmp_path)
        stack.callback(client.kill)
        locks = set(cluster.glob("**/locks/*"))
        wait_until(lambda: set(cluster.glob("**/locks/*")) - locks, client)
        scheduler.kill()
        _, errors = client.communicate(timeout=100)
        assert client.returncode == 1 and "Traceback" not in errors
        assert "could not finish a job" in errors.splitlines()[-1]
    assert not (tmp_path / "runs" / "fits").exists()
    assert "16 already finished" in sweep(*SLOW_GRID).stderr
