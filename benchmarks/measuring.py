"""Timing whole processes, and printing the figures."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

from rlsvdpp.report.output import Table, print_tables

HERE = Path(__file__).parent
# A child's peak memory starts at its parent's, so a small go-between starts and measures it.
_GO_BETWEEN = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print("\\n", time.perf_counter() - started, usage.ru_maxrss, file=sys.stderr)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


def run_process(*command: Any, **environment: str) -> Run:
    words = [sys.executable, "-c", _GO_BETWEEN, *map(str, command)]
    with tempfile.TemporaryFile("w+") as output:
        done = subprocess.run(
            words, stdout=output, stderr=subprocess.PIPE, text=True, env=os.environ | environment
        )
        if done.returncode:
            raise SystemExit(f"{' '.join(words[3:])} failed:\n{done.stderr}")
        seconds, peak = map(float, done.stderr.split()[-2:])
        output.seek(0)
        return Run(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, output.read())


def run_command(*arguments: Any, work_dir: Path | None = None, **environment: str) -> Run:
    """One rlsvdpp process. With no `work_dir`, it finds no stored model."""
    with tempfile.TemporaryDirectory() as empty:
        environment["RLSVDPP_WORK_DIR"] = str(work_dir or empty)
        return run_process(sys.executable, "-m", "rlsvdpp", *arguments, **environment)


def median_run(start: Any, repeats: int = 5) -> Run:
    start()  # Compiles, and fills the file cache.
    return sorted((start() for _ in range(repeats)), key=lambda run: run.seconds)[repeats // 2]


def median_seconds(work: Any, repeats: int = 5) -> float:
    def timed() -> Run:
        started = perf_counter()
        work()
        return Run(perf_counter() - started, 0, "")

    return median_run(timed, repeats).seconds


def seconds(value: float) -> str:
    return f"{value:,.0f} s" if value >= 100 else f"{value:.3g} s"


def ratio(theirs: float, ours: float) -> str:
    return f"{theirs / ours:,.0f}x" if theirs >= 10 * ours else f"{theirs / ours:.1f}x"


def show(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]], text: int = 1) -> None:
    print_tables([Table(title, headings, rows, text)], "markdown")
    print(flush=True)
