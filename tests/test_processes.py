"""What only whole processes can show: sharing, signals, full disks and read-only folders."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from builders import output_of, results_of, small, start, untimed, write_csv

import rlsvdpp

resource = pytest.importorskip("resource", reason="needs POSIX processes")


@pytest.fixture
def evaluate(tmp_path):
    write_csv(tmp_path / "r.csv", small(n_users=300))
    return ["evaluate", "--data", "r.csv", "--format", "json"]


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.parent.name != "locks"]


def test_eight_parallel_runs_on_an_empty_folder_agree_with_serial_ones(cli, evaluate, tmp_path):
    commands = [[*evaluate, "--alpha", k / 100, "--gamma", 0.5] for k in range(1, 9)]
    serial = [results_of(cli(*command, "--work-dir", "serial")) for command in commands]
    processes = [start(*command, cwd=tmp_path) for command in commands]
    parallel = [json.loads(output_of(process))["results"] for process in processes]
    assert list(map(untimed, parallel)) == list(map(untimed, serial))
    assert len(list(tmp_path.glob("runs/fits/*.npz"))) == 4
    assert len(list(tmp_path.glob("runs/*-evaluate-*"))) == 8


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("engine", ["fast", "surprise"])
def test_a_stopped_run_leaves_nothing_half_written(cli, evaluate, tmp_path, stop, engine):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    endless = ["--set", "svd={n_epochs: 100000, n_factors: 500}", "--set", "bases=svd"]
    endless += ["--set", f"engine={engine}"]
    process = start(*evaluate, *endless, cwd=tmp_path, start_new_session=True)
    while not list(tmp_path.glob("runs/fits/locks/*")):
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)
    time.sleep(0.5)
    os.killpg(process.pid, stop)
    out, errors = process.communicate(timeout=60)
    assert process.returncode in (130, -signal.SIGKILL)
    assert (out, files_in(tmp_path / "runs")) == ("", [])
    assert "Traceback" not in errors
    assert len(results_of(cli(*evaluate))) == 8


def test_a_full_disk_gives_a_message_and_the_next_run_succeeds(cli, evaluate, tmp_path):
    expected = results_of(cli(*evaluate, "--work-dir", "roomy"))

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    process = start(*evaluate, cwd=tmp_path, preexec_fn=no_room)
    _, errors = process.communicate()
    assert process.returncode == 1
    assert errors.splitlines()[-1].endswith(".npz: File too large.")
    assert files_in(tmp_path / "runs") == []
    assert untimed(results_of(cli(*evaluate))) == untimed(expected)


@pytest.mark.parametrize("output_format", ["json", "table"])
def test_a_closed_pipe_is_quiet_and_costs_no_file(evaluate, tmp_path, output_format):
    process = start(*evaluate, "--format", output_format, "--predictions", "p.csv", cwd=tmp_path)
    process.stdout.close()
    errors = process.stderr.read()
    assert process.wait() == 1
    assert errors.splitlines()[-1] == "Predictions: p.csv"
    assert (tmp_path / "p.csv").is_file()


def test_predictions_to_stdout_add_to_a_log(evaluate, tmp_path):
    (tmp_path / "log").write_text("before\n")
    with (tmp_path / "log").open("a") as log:
        output_of(start(*evaluate, "--predictions", "/dev/stdout", cwd=tmp_path, stdout=log))
    first, header, *_, last = (tmp_path / "log").read_text().splitlines()
    assert (first, header[:9], len(json.loads(last)["results"])) == ("before", "user,item", 8)


def test_it_runs_where_neither_the_package_nor_the_home_folder_is_writable(tmp_path):
    """Files stand where the folders would go, which stops even root."""
    package = tmp_path / "rlsvdpp"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(rlsvdpp.__file__).parent, package, ignore=ignored)
    for marker in package.rglob("__init__.py"):
        (marker.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    script = "import rlsvdpp; print(rlsvdpp.__file__, rlsvdpp.fit('demo', base='svd'))"
    env = {"HOME": str(tmp_path / "home"), "PATH": os.environ["PATH"]}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=env, text=True
    )
    assert printed == f"{package / '__init__.py'} Model(base='svd', correction='none')\n"


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [
        (["--help"], ["numpy", "numba", "pandas"]),
        (["evaluate", "--data", "r.csv"], ["pandas", "matplotlib"]),
    ],
)
def test_slow_imports_are_left_out(evaluate, tmp_path, arguments, heavy):
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    _, log = start(*arguments, cwd=tmp_path, env=env).communicate()
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & set(heavy)
