"""KL-UCB's bound, and how to find the arm with the highest one while solving for few of them."""

import math

from rlsvdpp.bandits.choosing import best_scoring, highest_bound, untried_first
from rlsvdpp.bandits.state import Arm, Arms, Round, Run, inlined

_SLACK = 1e-9  # Far above rounding error, so that no shortcut can change a choice.


@inlined
def divergence(p: float, q: float) -> float:
    """kl(p, q) = p ln(p/q) + (1 − p) ln((1 − p)/(1 − q)), for 0 < q < 1."""
    wins = p * math.log(p / q) if p > 0 else 0.0
    return wins + ((1 - p) * math.log((1 - p) / (1 - q)) if p < 1 else 0.0)


@inlined
def kl_bound(p: float, budget: float) -> float:
    """The largest q with kl(p, q) ≤ budget, for budget > 0.

    Newton's method runs on y = −ln(1 − q), in which kl is convex and has no pole. It starts from
    the second-order expansion about q = p.
    """
    if p == 1:
        return 1.0
    if p == 0:
        return 1 - math.exp(-budget)
    start = -math.log(1 - p)
    y = start + math.sqrt(2 * p * budget / (1 - p)) + (2 - p) * budget / (3 - 3 * p)
    while True:
        rest = math.exp(-y)
        q = 1 - rest
        step = (p * math.log(p / q) + (1 - p) * (y - start) - budget) * q / (q - p)
        y -= step
        if abs(step) < 1e-6:
            return q - rest * step * (1 + step / 2)


@inlined
def kl_bonus(arm: Arm, now: Round) -> float:
    if arm.pulls == 0:
        return math.inf
    return kl_bound(arm.estimate, now.log_t / arm.pulls) - arm.estimate if now.t > 1 else 0.0


@inlined
def highest_kl_bound(arms: Arms, run: Run, now: Round) -> int:
    """The arm that solving for every bound would pick.

    While an arm rests, its bound is concave in ln t. The tangent from its last solution,
    1 − memo + other_memo · ln t, is therefore a ceiling, and an arm whose ceiling is below
    another's bound cannot win. Most rounds end with one divergence, which shows that the arm
    offered last is above every other ceiling.
    """
    last = arms[run.last]
    last.memo = 2.0  # Keeps it out of the search for its own rival.
    last.other_memo = 0.0
    rival = _SLACK
    for position in range(len(arms)):
        ceiling = 1 + _SLACK - arms[position].memo + arms[position].other_memo * now.log_t
        rival = ceiling if ceiling > rival else rival
    last.memo = 0.0
    if last.estimate > rival or (
        rival < 1 and last.pulls * divergence(last.estimate, rival) < now.log_t
    ):
        return run.last

    best = bound = slope = 0.0
    wins = pulls = 0
    first = run.last  # It goes first, since it sets a high bar.
    for position in range(first - len(arms), first):
        arm = arms[position]
        arm.score = 0.0
        if 1 + _SLACK - arm.memo + arm.other_memo * now.log_t >= best:
            if arm.pulls == 0:
                return highest_bound(arms, run, now, untried_first)
            if arm.wins != wins or arm.pulls != pulls:  # Among many arms, most have twins.
                wins, pulls = arm.wins, arm.pulls
                bound = kl_bound(arm.estimate, now.log_t / pulls)
                slope = bound * (1 - bound) / (pulls * bound - wins) if bound < 1 else 0.0
                best = bound if bound > best else best
            arm.score = bound
            arm.memo = 1 - bound + slope * now.log_t
            arm.other_memo = slope
    return best_scoring(arms, run)
