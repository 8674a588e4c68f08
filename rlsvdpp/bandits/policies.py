"""The policies. Each is a function from (arms, run, now) to the position of the arm to offer."""

import math

from rlsvdpp.bandits.choosing import POLICIES, best_scoring, highest_bound, policy, untried_first
from rlsvdpp.bandits.kl import highest_kl_bound, kl_bonus
from rlsvdpp.bandits.rng import gamma, gamma_spread, uniform
from rlsvdpp.bandits.state import Arm, Arms, Round, Run, inlined

__all__ = ["POLICIES"]


@inlined
def hoeffding_bonus(arm: Arm, now: Round) -> float:
    """√(exploration · ln t / n)"""
    return now.reach * arm.width if arm.pulls else math.inf


@inlined
def tutorial_bonus(arm: Arm, now: Round) -> float:
    return now.reach * arm.width if arm.pulls else 1.0


@inlined
def tutorial_mean(arm: Arm, reward: int, t: int) -> float:
    """The listing divides by the round, where a mean would divide by the arm's own count."""
    return ((t - 1) * arm.estimate + reward) / t


@inlined
def faded_mean(arm: Arm, reward: int, t: int) -> float:
    return arm.faded_wins / (arm.faded_wins + arm.faded_losses)


@inlined
def tuned_bonus(arm: Arm, now: Round) -> float:
    """√(ln t / n · min(1/4, variance + √(2 ln t / n)))"""
    if arm.pulls == 0:
        return math.inf
    radius = math.sqrt(now.log_t) * arm.width
    variance = arm.estimate * (1 - arm.estimate) + math.sqrt(2.0) * radius
    return radius * math.sqrt(variance if variance < 0.25 else 0.25)


@policy("ucb1", bonus=hoeffding_bonus, keys=("exploration",))
def ucb1(arms: Arms, run: Run, now: Round) -> int:
    """Auer, Cesa-Bianchi and Fischer 2002."""
    return highest_bound(arms, run, now, hoeffding_bonus)


@policy("ucb-tutorial", bonus=tutorial_bonus, estimate=tutorial_mean, keys=("exploration",))
def ucb_tutorial(arms: Arms, run: Run, now: Round) -> int:
    return highest_bound(arms, run, now, tutorial_bonus)


@policy("ucb-tuned", bonus=tuned_bonus)
def ucb_tuned(arms: Arms, run: Run, now: Round) -> int:
    """Auer, Cesa-Bianchi and Fischer 2002, section 4."""
    return highest_bound(arms, run, now, tuned_bonus)


@policy("kl-ucb", bonus=kl_bonus)
def kl_ucb(arms: Arms, run: Run, now: Round) -> int:
    """Garivier and Cappé 2011: the highest q with n · kl(mean, q) ≤ ln t."""
    if now.t <= len(arms):
        return highest_bound(arms, run, now, untried_first)
    return highest_kl_bound(arms, run, now)


@policy("thompson")
def thompson(arms: Arms, run: Run, now: Round) -> int:
    """Thompson 1933: the highest draw from Beta(1 + wins, 1 + losses).

    A Beta draw is X / (X + Y) for two Gamma draws, and the odds X / Y rank arms alike.
    """
    for position in range(len(arms)):
        arm = arms[position]
        wins, losses = 1.0 + arm.wins, 1.0 + (arm.pulls - arm.wins)
        if arm.memo == 0:
            arm.memo, arm.other_memo = gamma_spread(wins), gamma_spread(losses)
        arm.score = gamma(run, wins, arm.memo) / gamma(run, losses, arm.other_memo)
    return best_scoring(arms, run)


@policy("discounted-thompson", estimate=faded_mean, keys=("discount",))
def discounted_thompson(arms: Arms, run: Run, now: Round) -> int:
    """Thompson sampling on counts that fade each round."""
    for position in range(len(arms)):
        arm = arms[position]
        wins, losses = 1 + arm.faded_wins, 1 + arm.faded_losses
        arm.score = gamma(run, wins, gamma_spread(wins)) / gamma(run, losses, gamma_spread(losses))
    return best_scoring(arms, run)


@policy(
    "sliding-window-ucb", bonus=hoeffding_bonus, keys=("exploration", "window"), exploration=0.1
)
def sliding_window_ucb(arms: Arms, run: Run, now: Round) -> int:
    """Garivier and Moulines 2008: UCB1 on the latest rounds alone."""
    return ucb1(arms, run, now)


@policy("epsilon-greedy", keys=("epsilon",))
def epsilon_greedy(arms: Arms, run: Run, now: Round) -> int:
    """Each arm once; then any arm with probability ε, and otherwise the best estimate."""
    if now.t > len(arms) and uniform(run) < now.epsilon:
        return int(uniform(run) * len(arms))
    return highest_bound(arms, run, now, untried_first)


@policy("random")
def random_play(arms: Arms, run: Run, now: Round) -> int:
    return int(uniform(run) * len(arms))
