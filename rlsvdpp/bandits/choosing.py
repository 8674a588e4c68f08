"""What policies are built from: the table of their names, and picking the best arm."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from rlsvdpp.bandits.luck import uniform
from rlsvdpp.bandits.state import Arm, Arms, Round, Run, inlined

Choose = Callable[[Arms, Run, Round], int]
Bonus = Callable[[Arm, Round], float]
Estimate = Callable[[Arm, int, int], float]


@inlined
def sample_mean(arm: Arm, reward: int, t: int) -> float:
    return arm.wins / arm.pulls


@inlined
def no_bonus(arm: Arm, now: Round) -> float:
    return math.nan


@dataclass(frozen=True)
class Policy:
    name: str
    choose: Choose
    bonus: Bonus
    """The confidence bonus that reports show."""
    estimate: Estimate
    """An arm's new estimate, once its counts include the reward of round t."""


POLICIES: dict[str, Policy] = {}


def policy(
    name: str, bonus: Bonus = no_bonus, estimate: Estimate = sample_mean
) -> Callable[[Choose], Choose]:
    """Enter a function that picks an arm into POLICIES."""

    def enter(choose: Choose) -> Choose:
        POLICIES[name] = Policy(name, inlined(choose), bonus, estimate)
        return choose

    return enter


@inlined
def _highest(arms: Arms, run: Run, now: Round, bonus: Bonus, rescore: bool) -> int:
    """One pass scores and compares, which is quicker than a pass for each."""
    best = -math.inf
    ties = chosen = 0
    for position in range(len(arms)):
        arm = arms[position]
        if rescore:
            arm.score = arm.estimate + bonus(arm, now)
        score = arm.score
        chosen = position if score > best else chosen
        ties = (0 if score > best else ties) + (score >= best)
        best = score if score > best else best
    if ties > 1:
        to_pass, top = int(uniform(run) * ties), arms[chosen].score
        while to_pass:
            chosen += 1
            to_pass -= arms[chosen].score == top
    return chosen


@inlined
def best_scoring(arms: Arms, run: Run) -> int:
    """The arm with the highest `score`; ties break at random."""
    return _highest(arms, run, Round(0, 0.0, 0.0, 0.0), no_bonus, False)


@inlined
def highest_bound(arms: Arms, run: Run, now: Round, bonus: Bonus) -> int:
    """The arm with the highest estimate + bonus."""
    return _highest(arms, run, now, bonus, True)
