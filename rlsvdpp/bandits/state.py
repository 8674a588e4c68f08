"""What a policy sees: its arms, its run and the round."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

ARM = np.dtype(
    [
        ("pulls", np.int64),
        ("wins", np.int64),
        ("estimate", np.float64),
        ("width", np.float64),  # 1/√pulls
        ("score", np.float64),  # Set by a policy, for best_scoring.
        ("memo", np.float64),  # The two memos start at 0 and are the policy's own.
        ("other_memo", np.float64),
        ("probability", np.float64),  # The truth, which no policy may read.
        ("gap", np.float64),  # The best arm's probability less this one's; likewise.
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
