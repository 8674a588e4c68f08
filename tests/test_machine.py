"""Limits that a container, a scheduler or the user sets."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from rlsvdpp.runtime import machine
from rlsvdpp.runtime.files import write_text

GB = 2**30
VERSION_2 = {"own": "0::/a/b", "a/b/cpu.max": "max 100000", "a/b/memory.max": "max"}
VERSION_1 = {"own": "4:memory:/a\n2:cpu,cpuacct:/a\n0::/"}
VERSION_1 |= {"cpu/a/cpu.cfs_quota_us": -1, "cpu/a/cpu.cfs_period_us": 100000}
VERSION_1 |= {"memory/a/memory.limit_in_bytes": 2**63 - 4096}
LIMITED_1 = {"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 100000}
LIMITED_1 |= {"memory/memory.limit_in_bytes": 16 * GB}


def printed_by(script, **env):
    return subprocess.check_output([sys.executable, "-c", script], env=os.environ | env, text=True)


@pytest.mark.parametrize(
    ("files", "cores", "gigabytes"),
    [
        ({}, 8, 64),
        (VERSION_1, 8, 64),
        (VERSION_2, 8, 64),
        (VERSION_1 | LIMITED_1, 1, 15),
        (VERSION_2 | {"a/cpu.max": "250000 100000", "a/memory.max": 8 * GB}, 3, 7),
    ],
)
def test_cgroup_limits_hold_at_any_level(tmp_path, monkeypatch, files, cores, gigabytes):
    for name, content in files.items():
        write_text(tmp_path / name, f"{content}\n")
    memory = type("Memory", (), {"available": 64 * GB, "rss": GB, "vms": GB})
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(8), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", memory)
    monkeypatch.setattr(psutil.Process, "memory_info", memory)
    assert (machine.core_count(), machine.available_memory()) == (cores, gigabytes * GB)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_a_limit_on_addresses_counts():
    script = "import resource; resource.setrlimit(resource.RLIMIT_AS, (2**28, 2**28))\n"
    script += "from rlsvdpp.runtime.machine import *; print(available_memory())"
    assert 2**27 < int(printed_by(script)) < 2**28


@pytest.mark.skipif(sys.platform == "darwin" or machine.core_count() < 2, reason="needs OpenBLAS")
@pytest.mark.parametrize("model", ["ease", "bayes"])
def test_the_blas_that_a_model_brings_is_limited_too(model):
    script = f"""
import threadpoolctl
from rlsvdpp.config.registry import built_in_class
built_in_class("{model}")
from rlsvdpp.runtime.machine import limited_blas
def counts(): return [each["num_threads"] for each in threadpoolctl.threadpool_info()]
with limited_blas(1), limited_blas(2):
    import scipy.linalg
    inside = counts()
print([inside, counts()])"""
    inside, after = json.loads(printed_by(script, OPENBLAS_NUM_THREADS="2"))
    assert (set(inside), set(after)) == ({1}, {2})


def test_a_busy_worker_does_not_outlive_a_killed_parent():
    script = """
import time
from joblib.externals.loky import ProcessPoolExecutor
from rlsvdpp.runtime.machine import exit_with_parent
def work():
    print("busy", flush=True)
    time.sleep(60)
ProcessPoolExecutor(1, initializer=exit_with_parent).submit(work).result()"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    parent = subprocess.Popen([sys.executable, "-c", script], **pipes)
    assert parent.stdout.readline() == "busy\n"
    parent.kill()
    parent.communicate(timeout=20)  # The pipe ends only when the worker has gone too.
