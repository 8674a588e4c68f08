"""Steps per second beside SMPyBandits: python benchmarks/bandits.py --peer-python PATH.

PATH is the Python of an environment with `SMPyBandits==0.9.7` and `scipy<1.14`. Both sides play
whole runs of the same length on uniform arms. Imports and compilation are left out of both.
"""

import argparse
import subprocess
import time
from pathlib import Path

from rlsvdpp import bandit_sim
from rlsvdpp.runtime.machine import core_count

CASES = [(10, 1000, 16_000), (1000, 2000, 64)]  # N, T and our runs.
PEER_SECONDS = 3


def peer_speed(python: str, policy: str, n_arms: int, rounds: int) -> float:
    script = Path(__file__).with_name("smpybandits_run.py")
    command = [python, *map(str, (script, policy, n_arms, rounds, PEER_SECONDS))]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    steps, seconds = map(float, output.splitlines()[-1].split())
    return steps / seconds


def our_speed(policy: str, n_arms: int, rounds: int, runs: int, jobs: int) -> float:
    settings = {"policy": policy, "N": n_arms, "T": rounds, "runs": runs}
    clock = time.process_time if jobs == 1 else time.perf_counter
    start = clock()
    bandit_sim(bandit=settings, jobs=jobs)
    return rounds * runs / (clock() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, metavar="PATH")
    python, cores = parser.parse_args().peer_python, core_count()
    print("Steps per second: by CPU time on one core, and by the clock on several.\n")
    print(
        "| Policy | N | T | SMPyBandits, 1 core | rlsvdpp, 1 core | Ratio "
        f"| rlsvdpp, {cores} cores | Ratio |\n|:--|{'--:|' * 7}"
    )
    for n_arms, rounds, runs in CASES:
        for policy in ("ucb1", "thompson", "kl-ucb"):
            our_speed(policy, n_arms, rounds=1, runs=1, jobs=1)
            peer = peer_speed(python, policy, n_arms, rounds)
            ours = [our_speed(policy, n_arms, rounds, runs, jobs) for jobs in (1, cores)]
            cells = " | ".join(f"{speed:,.0f} | {speed / peer:,.1f}×" for speed in ours)
            print(f"| {policy} | {n_arms:,} | {rounds:,} | {peer:,.0f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
