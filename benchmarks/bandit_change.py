"""The plain world beside another checkout's: python benchmarks/bandit_change.py PATH.

Each side's time is the least CPU time of several simulations, without imports or compilation.
"""

import sys
from pathlib import Path

from measuring import HERE, run_process, show

CASES = [(10, 1000, 16_000), (1000, 2000, 128)]  # N, T and runs.
PROGRAM = """
import json, sys, time
from rlsvdpp import bandit_sim
settings, times = json.loads(sys.argv[1]), []
for _ in range(4):
    start = time.process_time()
    regret = bandit_sim(bandit=settings).regret[0]
    times.append(time.process_time() - start)
print(json.dumps([min(times), regret]))
"""


def main() -> None:
    [other], rows = sys.argv[1:], []
    for n_arms, rounds, runs in CASES:
        for policy in ("ucb1", "thompson", "kl-ucb", "random"):
            settings = f'{{"policy": "{policy}", "N": {n_arms}, "T": {rounds}, "runs": {runs}}}'
            (before, old), (after, new) = (
                run_process(sys.executable, "-Pc", PROGRAM, settings, PYTHONPATH=str(root)).json
                for root in (Path(other).absolute(), HERE.parent)
            )
            times = [f"{before:.3f}", f"{after:.3f}", f"{after / before:.2f}"]
            rows.append([policy, f"{n_arms:,}", *times, "same" if old == new else "differs"])
    show("The plain world", ["Policy", "N", "Other, s", "This, s", "Ratio", "Regret"], rows)


if __name__ == "__main__":
    main()
