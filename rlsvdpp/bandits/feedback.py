"""How rewards reach a policy's counts: at once or late, and for good or for a while."""

import math

from rlsvdpp.bandits.choosing import Estimate, sample_mean
from rlsvdpp.bandits.state import Arm, Arms, Rules, inlined
from rlsvdpp.runtime.arrays import Codes


@inlined
def count(arm: Arm, pulls: int, wins: int, t: int, estimate: Estimate) -> None:
    """Add the outcome of round t to an arm, or with negative numbers take it away."""
    arm.pulls += pulls
    arm.wins += wins
    arm.estimate = estimate(arm, wins, t) if pulls > 0 or arm.pulls else 0.0
    arm.width = 1 / math.sqrt(arm.pulls)
    arm.memo = arm.other_memo = 0.0


@inlined
def heard_by(t: int, rules: Rules) -> int:
    """The last round whose outcome the policy knows after round t."""
    heard = t - t % rules.batch - rules.delay
    return heard if heard > 0 else 0


@inlined
def outcome(queue: Codes, t: int) -> tuple[int, int]:
    """The arm and reward of round t. The queue is a ring of 2 · arm + reward."""
    entry = queue[t % len(queue)]
    return entry >> 1, entry & 1


@inlined
def deliver(arms: Arms, queue: Codes, t: int, rules: Rules, estimate: Estimate) -> None:
    """Count what arrives after round t. News of an arm that has since been replaced is dropped."""
    for then in range(heard_by(t - 1, rules) + 1, heard_by(t, rules) + 1):
        if rules.discount < 1:
            for position in range(len(arms)):
                arm = arms[position]
                arm.faded_wins *= rules.discount
                arm.faded_losses *= rules.discount
        position, reward = outcome(queue, then)
        if then > arms[position].born:
            arms[position].faded_wins += reward
            arms[position].faded_losses += 1 - reward
            count(arms[position], 1, reward, then, estimate)
        if 0 < rules.window < then:
            expired = then - rules.window
            position, reward = outcome(queue, expired)
            if expired > arms[position].born:
                count(arms[position], -1, -reward, expired, sample_mean)
