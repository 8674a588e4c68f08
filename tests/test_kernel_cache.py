"""Compiled code is reused exactly while all that it was made from is the same."""

import importlib
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from numba.core.compiler_lock import global_compiler_lock

from rlsvdpp.runtime.compiled import kernel, stopwatch

ROOT = Path(__file__).parents[1]
HEADER = "import numpy as np\nfrom rlsvdpp.runtime.compiled import kernel\n"
SOURCES = {
    "toy_far": "@kernel\ndef far(): return 1",
    "toy_near": "from toy_far import far\n@kernel\ndef near(): return far()",
    "toy_values": "STEP = 10\nTABLE = np.full(2000, 0)\nTABLE[999] = 100\nDOTTED = 1000\nIDLE = 7",
    "toy_top": "import toy_values\nfrom toy_near import near\nfrom toy_values import *\n"
    "@kernel\ndef top(): return near() + STEP + TABLE[999] + toy_values.DOTTED",
}


@pytest.fixture
def run_top(tmp_path, monkeypatch):
    """Imports the modules afresh, and gives top()'s answer and whether it came from the cache."""
    for name, source in SOURCES.items():
        (tmp_path / f"{name}.py").write_text(HEADER + source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))

    def run():
        top = importlib.import_module("toy_top").top
        answer = top()
        for name in SOURCES:
            del sys.modules[name]
        return answer, bool(top.stats.cache_hits)

    assert run() == (1111, False)
    return run


def edit(path, old, new):
    assert old in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


def test_only_an_edit_that_a_kernel_can_reach_recompiles_it(run_top, tmp_path):
    for name, old, new, expected in [
        ("toy_values", "IDLE = 7", "IDLE = 8", (1111, True)),
        ("toy_far", "return 1", "return 2", (1112, False)),
        ("toy_values", "STEP = 10", "STEP = 20", (1122, False)),
        ("toy_values", "[999] = 100", "[999] = 200", (1222, False)),
        ("toy_values", "DOTTED = 1000", "DOTTED = 2000", (2222, False)),
    ]:
        edit(tmp_path / f"{name}.py", old, new)
        assert run_top() == expected
    assert len(list(tmp_path.glob("cache/*/*"))) == 3


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:99], lambda data: data[:200] + data[:199:-1]]
)
def test_a_damaged_cache_is_replaced(run_top, tmp_path, damage):
    for path in tmp_path.glob("cache/*/*"):
        path.write_bytes(damage(path.read_bytes()))
    assert [run_top(), run_top()] == [(1111, False), (1111, True)]


def test_a_cache_that_can_be_neither_read_nor_written_is_passed_over(run_top, tmp_path):
    for path in list(tmp_path.glob("cache/*/*")):
        path.unlink()
        path.mkdir()
    assert run_top() == (1111, False)


def test_an_upgrade_that_changes_only_a_helper_takes_effect(tmp_path):
    source, prefix = tmp_path / "source", tmp_path / "prefix"
    for name in ("rlsvdpp", "configs"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    (source / "rlsvdpp/probe.py").write_text(
        f"{HEADER}from rlsvdpp.runtime.simd import spread, total\n"
        "print(kernel(lambda: total(spread(3.0) * spread(2.0)))())"
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    python = shutil.which("python", path=f"{prefix / 'bin'}{os.pathsep}{prefix / 'Scripts'}")
    asked = [python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]
    site = Path(subprocess.check_output(asked, text=True).strip())
    (site / "libraries.pth").write_text("\n".join(sys.path))

    def run(*words):
        env = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "NUMBA_CACHE_DIR")}
        return subprocess.check_output([python, "-m", *words], cwd=prefix, env=env, text=True)

    def upgrade_and_run():
        offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile"]
        run("pip", "install", "--force-reinstall", *offline, source)  # By way of a wheel.
        return float(run("rlsvdpp.probe"))

    assert upgrade_and_run() == 8 * (3 * 2)
    assert list(site.glob("rlsvdpp/__pycache__/*.kernel"))
    edit(source / "rlsvdpp/runtime/simd.py", 'operator.mul, "fmul"', 'operator.mul, "fadd"')
    assert upgrade_and_run() == 8 * (3 + 2)


@pytest.fixture
def clock(monkeypatch):
    """A clock that moves only when it is told to."""
    steps = []
    monkeypatch.setattr("rlsvdpp.runtime.compiled.perf_counter", lambda: sum(steps))
    return steps.append


def test_the_stopwatch_leaves_out_its_helpers_compiling_but_not_another_jobs(clock):
    def compile_for(seconds):
        with global_compiler_lock, global_compiler_lock:
            clock(seconds)

    def another_job():
        with stopwatch():
            compile_for(2)

    with stopwatch() as watch, ThreadPoolExecutor(1) as helper, ThreadPoolExecutor(1) as other:
        clock(1)
        compile_for(100)
        helper.submit(compile_for, 1000).result()
        other.submit(another_job).result()
    clock(10_000)
    assert watch.seconds == 1 + 2
    assert sys.getswitchinterval() == pytest.approx(0.005)


def test_the_stopwatch_leaves_out_the_wait_for_another_threads_compiling():
    held = threading.Event()

    def hold():
        with global_compiler_lock:
            held.set()
            time.sleep(0.5)

    @kernel
    def answer():
        return 42

    threading.Thread(target=hold).start()
    held.wait()
    with stopwatch() as watch:
        assert answer() == 42
    assert 0 < watch.seconds < 0.25
