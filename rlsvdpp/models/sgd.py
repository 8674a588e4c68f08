"""Surprise's SGD loop for SVD and SVD++, compiled.

Surprise visits ratings user by user, and at each one re-sums and updates all n = |N(u)| vectors
y_j. They all get the same affine update, so it can wait until the user's last rating. With
z = Σ y_j / √n, w = p_u + z, error e and decays d = 1 − lr·reg:

    each rating:      q_i ← d_q·q_i + lr_q·e·w
                      z ← d_y·z + lr_y·e·q_i
                      w ← d_p·w + (d_y − d_p)·z + (lr_p + lr_y)·e·q_i      (old values on the right)
    end of the user:  y_j ← d_yⁿ·y_j + (z − d_yⁿ·z₀) / √n

Where d_y = d_p, as by default, z follows from w at the end, and SVD++ runs SVD's inner loop.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from rlsvdpp.runtime.arrays import Array, Codes, Floats, Indices
from rlsvdpp.runtime.compiled import kernel
from rlsvdpp.runtime.errors import DivergedError
from rlsvdpp.runtime.simd import (
    SPLIT_LANES,
    WIDTH,
    aligned_zeros,
    load,
    prefetch,
    spread,
    store,
    total,
)

_LOOKAHEAD = 4
_USERS_AHEAD = 16
_WIDE_ROW = 64
_RUNAWAY = 1e30
_ROWS_PER_DRAW = 4096
Factors = tuple[Floats, Floats, Floats]
"""The arrays that an algorithm's pu, qi and yj are views of, with rows padded by zeros."""


@dataclass(frozen=True)
class Visits:
    """The order of an epoch: users[k] in turn, each with the rows starts[k]:starts[k + 1]."""

    users: Codes
    starts: Indices
    items: Codes
    values: Floats
    n_items: int
    n_absent: int = 0
    """Users who have a code, but no ratings and no place in `users`."""


def run_sgd(
    algorithm: Any,
    visits: Visits,
    mean: float,
    random: np.random.RandomState,
    on_epoch: Callable[[int], None],
) -> Factors:
    """Set bu, bi, pu, qi and yj on a Surprise algorithm, or raise DivergedError."""
    for epoch, factors in enumerate(sgd_states(algorithm, visits, mean, random)):  # noqa: B007
        if epoch < algorithm.n_epochs:
            on_epoch(epoch)
        if not np.isfinite(algorithm.bi).all():
            break
    require_converged(algorithm)
    return factors


def sgd_epochs(
    algorithm: Any, visits: Visits, mean: float, random: np.random.RandomState
) -> Iterator[Factors]:
    """`run_sgd`, paused after each epoch. The next epoch overwrites the arrays, bu and bi too."""
    for factors in islice(sgd_states(algorithm, visits, mean, random), 1, None):
        require_converged(algorithm)
        yield factors


def sgd_states(
    algorithm: Any, visits: Visits, mean: float, random: np.random.RandomState
) -> Iterator[Factors]:
    """Yields before the first epoch and after each one. No user may list an item twice."""
    implicit = hasattr(algorithm, "lr_yj")
    biased = implicit or bool(algorithm.biased)
    learned = ["bu", "bi"] * biased + ["pu", "qi"] + ["yj"] * implicit
    steps = []
    for name in ("bu", "bi", "pu", "qi", "yj"):
        rate = float(getattr(algorithm, f"lr_{name}")) if name in learned else 0.0
        steps += [rate, 1 - rate * float(getattr(algorithm, f"reg_{name}", 0))]

    n_users, n_items = len(visits.users) + visits.n_absent, visits.n_items
    n_factors = int(algorithm.n_factors)
    # Surprise's order of draws.
    pu, qi, yj = (_drawn(algorithm, n, random) for n in (n_users, n_items, n_items * implicit))
    bu, bi = np.zeros(n_users), np.zeros(n_items)
    algorithm.bu, algorithm.bi = bu.copy(), bi
    algorithm.pu, algorithm.qi = pu[:, :n_factors], qi[:, :n_factors]
    if implicit:
        algorithm.yj = yj[:, :n_factors]
    # Unsigned indices spare Numba's test for negative ones.
    order = (visits.users, visits.starts, visits.items.view(np.uint32), visits.values)
    scratch = aligned_zeros((2, n_factors))
    # Numba compiles away the branches for an argument that is None, which frees registers.
    (lr_p, d_p), (lr_y, d_y) = steps[4:6], steps[8:]
    track_z = True if implicit and (d_y != d_p or lr_p + lr_y == 0) else None
    scalable = 0 < d_p <= 1 and d_p ** np.diff(visits.starts).max(initial=0) > 1e-100
    wide = True if SPLIT_LANES and n_factors >= _WIDE_ROW and scalable and not track_z else None
    state = (bu, bi, pu, qi, yj, scratch)
    yield pu, qi, yj
    for _ in range(algorithm.n_epochs):
        _epoch(*order, float(mean) * biased, tuple(steps), *state, track_z, wide)
        algorithm.bu[visits.users] = bu[: len(visits.users)]
        yield pu, qi, yj


def require_converged(algorithm: Any) -> None:
    """Surprise clips NaN to the top rating, which would give a diverged fit a plausible RMSE."""
    for name in ("bu", "bi", "pu", "qi", "yj"):
        values = getattr(algorithm, name, np.zeros(0))
        if not -_RUNAWAY < values.min(initial=0) <= values.max(initial=0) < _RUNAWAY:
            label, key = ("SVD++", "svdpp") if hasattr(algorithm, "yj") else ("SVD", "svd")
            raise DivergedError(
                f"{label} diverged: its parameters grew without bound. Lower the learning rate "
                f"{key}.lr_all (now {algorithm.lr_qi:g}); Surprise's default suits five stars."
            )


def _drawn(algorithm: Any, n_rows: int, random: np.random.RandomState) -> Floats:
    factors = aligned_zeros((n_rows, int(algorithm.n_factors)))
    for first in range(0, n_rows, _ROWS_PER_DRAW):  # In blocks, to hold no second copy.
        block = factors[first : first + _ROWS_PER_DRAW, : algorithm.n_factors]
        block[:] = random.normal(algorithm.init_mean, algorithm.init_std_dev, block.shape)
    return factors


@kernel
def _epoch(
    users: Codes,
    starts: Indices,
    items: Array,
    values: Floats,
    mean: float,
    steps: Any,
    bu: Floats,
    bi: Floats,
    pu: Floats,
    qi: Floats,
    yj: Floats,
    z: Floats,
    track_z: bool | None,
    wide: bool | None,
) -> None:
    """pu[u] holds w while u is visited; z[0] is the running z and z[1] is z₀.

    bu is in the order of visits, since a cache miss on it would stall each user's whole chain.
    `wide` rows are bound by arithmetic, not by that chain, so they take the fewest operations:
    pu[u] holds w / scale, which spares its decay, and the next dot product waits for e.
    """
    lr_bu, d_bu, lr_bi, d_bi, lr_p, d_p, lr_q, d_q, lr_y, d_y = steps
    width, last_row = pu.shape[1], len(items) - 1
    implicit_width = width if len(yj) else 0
    lr_w = lr_p + lr_y
    zero, growth = spread(0.0), 1 / d_p
    for k in range(len(users)):
        u, first, stop = users[k], starts[k], starts[k + 1]
        if k + _USERS_AHEAD < len(users):
            for f in range(0, width, WIDTH):
                prefetch(pu, users[k + _USERS_AHEAD], f)
        norm = spread(1 / np.sqrt(stop - first))
        decay = spread(d_y ** (stop - first))
        for f in range(0, implicit_width, WIDTH):
            z0 = zero
            for t in range(first, stop):
                z0 = z0 + load(yj, items[np.uint64(t)], f)
            z0 = z0 * norm
            w = load(pu, u, f) + z0
            store(pu, u, f, w)
            store(z, 0, f, w if track_z is None else z0)
            store(z, 1, f, z0)

        product = zero
        for f in range(0, width, WIDTH):
            product = product + load(qi, items[first], f) * load(pu, u, f)
        dot, user_bias, scale, lr_scaled = total(product), bu[k], 1.0, lr_w
        for t in range(first, stop):
            i = items[np.uint64(t)]
            following = items[np.uint64(t + 1 if t < last_row else last_row)]
            soon = items[np.uint64(t + _LOOKAHEAD if t + _LOOKAHEAD < last_row else last_row)]
            rest = values[np.uint64(t)] - mean - bi[i] - user_bias
            e = rest - scale * dot
            user_bias = d_bu * user_bias + lr_bu * e
            bi[i] = d_bi * bi[i] + lr_bi * e
            fixed, slope, step_q = zero, zero, spread(lr_q * scale * e)
            if wide is None:
                step_w = spread(lr_w * e)
            else:  # lr_scaled·e, with a single operation left to wait for the dot product.
                lr_scaled *= growth
                step_w = spread(lr_scaled * rest - lr_scaled * scale * dot)
                scale *= d_p
            for f in range(0, width, WIDTH):
                prefetch(qi, soon, f)
                w, q, q_next = load(pu, u, f), load(qi, i, f), load(qi, following, f)
                store(qi, i, f, spread(d_q) * q + step_q * w)
                if wide is None:
                    w = spread(d_p) * w
                if track_z is not None:
                    w = w + spread(d_y - d_p) * load(z, 0, f)
                    store(z, 0, f, spread(d_y) * load(z, 0, f) + spread(lr_y * e) * q)
                w_next = w + step_w * q
                store(pu, u, f, w_next)
                if wide is None:
                    # The next dot product is linear in e. Its two parts need not wait for e, which
                    # takes the slow sums off the chain that links one rating to the next.
                    fixed, slope = fixed + q_next * w, slope + q_next * q
                else:
                    fixed = fixed + q_next * w_next
            dot = total(fixed) + e * (lr_w * total(slope)) if wide is None else total(fixed)
        bu[k] = user_bias
        for f in range(0, 0 if wide is None else width, WIDTH):
            store(pu, u, f, spread(scale) * load(pu, u, f))

        for f in range(0, implicit_width, WIDTH):
            w, z0 = load(pu, u, f), load(z, 1, f)
            if track_z is not None:
                gained = load(z, 0, f) - decay * z0
            else:  # z[0] holds the first w, and z has had its share of all that w gained.
                gained = spread(lr_y / lr_w) * (w - decay * load(z, 0, f))
            store(pu, u, f, w - (decay * z0 + gained))
            gained = gained * norm
            for t in range(first, stop):
                j = items[np.uint64(t)]
                store(yj, j, f, decay * load(yj, j, f) + gained)
