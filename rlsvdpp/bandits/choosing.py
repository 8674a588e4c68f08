"""What policies are built from: the table of their names, and picking the best arm."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rlsvdpp.bandits.rng import uniform
from rlsvdpp.bandits.state import Arm, Arms, Round, Rules, Run, inlined
from rlsvdpp.config.bandit import BanditConfig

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
    bonus: Bonus = no_bonus
    """The confidence bonus that reports show."""
    estimate: Estimate = sample_mean
    """An arm's new estimate, once its counts include the reward of round t."""
    keys: tuple[str, ...] = ()
    """The settings that it uses. With `discount` or `window`, its counts forget."""
    exploration: float = 2.0
    """Where the config sets none."""
    plugin: Any = None
    """The user's function or class."""

    def rules(self, settings: BanditConfig) -> Rules:
        return Rules(
            float(self.exploration if settings.exploration is None else settings.exploration),
            float(settings.epsilon),
            float(settings.discount if "discount" in self.keys else 1),
            settings.window if "window" in self.keys else 0,
            settings.batch,
            settings.delay,
        )


POLICIES: dict[str, Policy] = {}


def policy(name: str, **traits: Any) -> Callable[[Choose], Choose]:
    """Enter a function that picks an arm into POLICIES. The traits are fields of Policy."""

    def enter(choose: Choose) -> Choose:
        POLICIES[name] = Policy(name, inlined(choose), **traits)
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
def untried_first(arm: Arm, now: Round) -> float:
    return 0.0 if arm.pulls else math.inf


@inlined
def highest_bound(arms: Arms, run: Run, now: Round, bonus: Bonus) -> int:
    """The arm with the highest estimate + bonus."""
    return _highest(arms, run, now, bonus, True)
