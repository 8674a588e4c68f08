"""The benchmarks, as Markdown tables. See docs/speed.md for how to install the peers."""

import argparse
import tempfile
from pathlib import Path

import accuracy
import false_claims
import gains
import kernels
import peers
import scale

PARTS = ["start", "peers", "kernels", "scale", "accuracy", "tuned", "gains", "verdict"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--sets", nargs="+", choices=scale.DATA_SETS, default=scale.DATA_SETS)
parser.add_argument("--data-dir", type=Path, default=Path("data"))
parser.add_argument("--scratch", type=Path, help="keeps the synthetic files between runs")
parser.add_argument("--peer-python", type=Path, help="a Python that has Cornac and myFM")
options = parser.parse_args()

with tempfile.TemporaryDirectory() as temporary:
    scratch = options.scratch or Path(temporary)
    scratch.mkdir(parents=True, exist_ok=True)
    if "start" in options.parts:
        scale.start_up()
    if "peers" in options.parts:
        for name in sorted({"ml-100k", "ml-1m"} & set(options.sets)):
            peers.against_surprise(name, options.data_dir, options.peer_python)
    if "scale" in options.parts:
        scale.at_every_size(options.sets, options.data_dir, scratch, options.peer_python)
    if "kernels" in options.parts:
        kernels.against_floors(options.data_dir)
    if "accuracy" in options.parts:
        accuracy.compare_models(options.data_dir, scratch, options.peer_python)
    if "tuned" in options.parts:
        accuracy.tuned_baselines(options.data_dir, scratch)
    if "gains" in options.parts:
        gains.by_protocol(options.data_dir)
        gains.without_order(options.data_dir)
    if "verdict" in options.parts:
        false_claims.without_an_effect()
        false_claims.between_equals()
        false_claims.in_lists()
