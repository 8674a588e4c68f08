"""What a policy sees: its arms, its run and the round."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

ARM = np.dtype(
    [
        ("pulls", np.int64),  # Those that the policy has heard of and still remembers.
        ("wins", np.int64),
        ("estimate", np.float64),
        ("width", np.float64),  # 1/√pulls
        ("score", np.float64),  # Set by a policy, for best_scoring.
        ("memo", np.float64),  # The policy's own two numbers; 0 whenever the counts change.
        ("other_memo", np.float64),
        ("faded_wins", np.float64),  # For a policy that discounts.
        ("faded_losses", np.float64),
        ("born", np.int64),  # The round after which this arm replaced another, or 0.
    ],
    align=True,
)
RUN = np.dtype(
    [
        ("reward_key", np.uint64),
        ("choice_key", np.uint64),
        ("counter", np.uint64),  # The policy's place in its random stream.
        ("last", np.int64),  # The arm offered in the round before.
        ("regret", np.float64),
        ("best_offers", np.int64),  # Less all the offers of the arms that are best now.
        ("place", np.int64),  # The rows of a log that are used up,
        ("clicks", np.int64),  # and the clicks of those that matched.
    ],
    align=True,
)
STEP = np.dtype(
    [
        ("arm", np.int64),
        ("estimate", np.float64),  # With the bonus, as it stood when the arm was chosen.
        ("bonus", np.float64),
        ("reward", np.int64),
        ("regret", np.float64),
    ],
    align=True,
)

Arm: TypeAlias = Any
"""One ARM record."""
Arms: TypeAlias = Any
"""One run's ARM records, shape (N,)."""
Run: TypeAlias = Any
"""One RUN record."""


class Round(NamedTuple):
    t: int
    """Counted from 1."""
    log_t: float
    reach: float
    """√(exploration · ln t)"""
    epsilon: float


class Rules(NamedTuple):
    """One policy's settings, as kernels take them."""

    exploration: float
    epsilon: float
    discount: float
    """1 for a policy that does not discount."""
    window: int
    """0 for a policy that has none."""
    batch: int
    delay: int

    @property
    def lag(self) -> int:
        """How many rounds an outcome must be kept."""
        return self.batch + self.delay + self.window


def inlined(function: Function) -> Function:
    """A plain Python function that kernels may call, and into which it is then compiled."""
    register = register_jitable(
        _nrt=False,  # Reference counts on array arguments would cost more than a round does.
        forceinline=True,
        error_model="numpy",
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )
    return cast(Function, register(function))


@inlined
def round_at(t: int, rules: Rules) -> Round:
    log_t = math.log(rules.window if 0 < rules.window < t else t)
    return Round(t, log_t, math.sqrt(rules.exploration * log_t), rules.epsilon)
