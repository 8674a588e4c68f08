"""Numbers and phrases as every table gives them."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlsvdpp.runner.plans import Plan


def figure(value: float | None, digits: int = 4) -> str:
    return "" if value is None else f"{value:.{digits}f}"


def signed(value: float | None, digits: int = 4) -> str:
    if value is None:
        return ""
    return f"{value:+.{digits}f}" if round(value, digits) else f"{0:.{digits}f}"


def decimals(size: float) -> int:
    """Four for an error of about one star, and as many digits on any other scale."""
    return min(max(4 - round(math.log10(size)), 0), 12) if 0 < size < math.inf else 4


def setting(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(setting, value))
    if isinstance(value, float) and 0 < abs(value) < 0.01:
        mantissa, exponent = f"{value:.2e}".split("e")
        return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def listing(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def settings(params: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {setting(value)}" for name, value in params.items())


def file_stem(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", name)[:80]


def heading(metric: str) -> str:
    name, at, k = metric.partition("@")
    return (name.upper() if name in ("rmse", "mae", "ndcg", "mrr") else name.capitalize()) + at + k


def protocol(plan: "Plan") -> str:
    """Such as 'random 80/20 split, seed 0, fast engine'."""
    config, split = plan.config, plan.config.split
    shares = f"{100 - 100 * split.test_fraction:.4g}/{100 * split.test_fraction:.4g}"
    kinds = {"kfold": f"{split.folds} folds", "files": "given test file", "last": "last item"}
    kind = kinds.get(str(split.kind), f"{split.kind} {shares} split")
    last_seed = config.seed + split.repeats - 1
    seeds = f"seed {last_seed}" if split.repeats == 1 else f"seeds {config.seed} to {last_seed}"
    return f"{kind}, {seeds}" + f", {config.engine} engine" * plan.uses("engine")
