"""Numbers and phrases as every table gives them."""

from collections.abc import Sequence
from typing import Any

from rlsvdpp.config import Config


def figure(value: float | None) -> str:
    return "" if value is None else f"{value:.4f}"


def signed(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:+.4f}" if round(value, 4) else "0.0000"


def setting(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(setting, value))
    if isinstance(value, float) and 0 < abs(value) < 0.01:
        mantissa, exponent = f"{value:.2e}".split("e")
        return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def listing(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def protocol(config: Config) -> str:
    """Such as 'random 80/20 split, seed 0, fast engine'."""
    split = config.split
    shares = f"{100 - 100 * split.test_fraction:.4g}/{100 * split.test_fraction:.4g}"
    kind = {"kfold": f"{split.folds} folds", "files": "given test file"}.get(
        split.kind, f"{split.kind} {shares} split"
    )
    last_seed = config.seed + split.repeats - 1
    seeds = f"seed {last_seed}" if split.repeats == 1 else f"seeds {config.seed} to {last_seed}"
    return f"{kind}, {seeds}, {config.engine} engine"
