"""LinUCB's steps per second beside two peers: python benchmarks/linucb.py --peer-python PATH.

PATH is the Python of an environment with `mabwiser` and `vowpalwabbit`. A step chooses one of N
items from 22 features and learns the reward. All sides use one core and are timed by CPU time,
without imports or set-up. rlsvdpp serves ML-1M's new users, 32 at a time; the peers serve one user.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path

from measuring import HERE, ratio, show

from rlsvdpp.bandits.new_users import serve
from rlsvdpp.bandits.population import Population
from rlsvdpp.bandits.user_policies import LinUcb, Setting
from rlsvdpp.config import load_config
from rlsvdpp.datasets.sources import load_ratings
from rlsvdpp.runtime.machine import limited_blas
from rlsvdpp.runtime.progress import silent

PICKS, PEER_SECONDS = 40, 3


def peer_speed(python: str, peer: str, n_items: int, n_features: int) -> float:
    arguments = [HERE / "linucb_run.py", peer, n_items, n_features, PEER_SECONDS]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.check_output([python, *map(str, arguments)], text=True, env=environment)
    steps, seconds = map(float, output.splitlines()[-1].split())
    return steps / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, metavar="PATH")
    python, config = parser.parse_args().peer_python, load_config("bandit-users.yaml")
    ratings = load_ratings(config.data, Path(os.getenv("RLSVDPP_DATA_DIR", "data"))).ratings
    world, rows = Population(ratings, config, silent, "ml-1m"), []
    for pool in (50, 200, None):
        prior = world.prior(world.train, PICKS, pool)
        shape = prior.features.shape
        with limited_blas(1):
            start = time.process_time()
            steps = serve(world, prior, world.train, 1, LinUcb, Setting(1.0, 1.0)).size
            ours = steps / (time.process_time() - start)
        rows.append([f"{shape[0]:,}", f"{ours:,.0f}"])
        for peer in ("mabwiser", "vw"):
            theirs = peer_speed(python, peer, *shape)
            rows[-1] += [f"{theirs:,.0f}", ratio(ours, theirs)]
    headings = ["Items", "rlsvdpp", "MABWiser", "Ratio", "Vowpal Wabbit", "Ratio"]
    show("LinUCB: steps per second", headings, rows, 0)


if __name__ == "__main__":
    main()
