"""What answers a policy's offers: coins with known probabilities, or the rows of a log.

A world's `respond` gives the reward of the arm `run.last`, or −1 when it has no more to give.
"""

from typing import NamedTuple

import numpy as np

from rlsvdpp.bandits.rng import change_draw, reward_draw
from rlsvdpp.bandits.state import Arms, Run, inlined
from rlsvdpp.config.bandit import BanditConfig
from rlsvdpp.runtime.arrays import Array, Codes, Floats, Mask

COIN = np.dtype(
    [
        ("probability", np.float64),
        ("gap", np.float64),  # The best arm's probability less this one's.
        ("offered", np.int64),
        ("accepted", np.int64),
    ]
)


class Coins(NamedTuple):
    coins: Array
    """COIN records, shape (runs, N)."""
    pool: Floats
    """What new probabilities are drawn from. If it is empty, they are uniform within `rates`."""
    rates: tuple[float, float]
    replacement: float
    """An arm's chance of being replaced after a round."""
    change: float
    """Its chance of being replaced or of drifting."""


class Rows(NamedTuple):
    items: Codes
    clicks: Mask


def coins_of(probabilities: Floats, settings: BanditConfig, pool: Floats | None = None) -> Coins:
    coins = np.zeros(probabilities.shape, COIN)
    coins["probability"] = probabilities
    coins["gap"] = probabilities.max(axis=1, keepdims=True) - probabilities
    replacement = 1 / settings.lifetime if settings.lifetime else 0.0
    change = replacement + (1 - replacement) * settings.drift
    return Coins(coins, np.empty(0) if pool is None else pool, settings.rates, replacement, change)


@inlined
def toss(world: Coins, row: int, run: Run) -> int:
    coin = world.coins[row, np.uint64(run.last)]  # Unsigned, to spare the test for a negative one.
    offered, accepted, regret = coin.offered, coin.accepted, run.regret + coin.gap
    reward = int(reward_draw(run, run.last, offered) < coin.probability)
    coin.offered, coin.accepted, run.regret = offered + 1, accepted + reward, regret
    return reward


@inlined
def change_coins(world: Coins, row: int, run: Run, arms: Arms, t: int) -> None:
    """Drift and replacement after round t. The policy is told of replacement alone."""
    coins, (low, high) = world.coins[row], world.rates
    best, changed = 0.0, False
    for position in range(len(coins)):
        coin, arm, chance = coins[position], arms[position], change_draw(run, position, t, 0)
        if chance < world.change:
            changed, draw = True, change_draw(run, position, t, 1)
            coin.probability = low + (high - low) * draw
            if len(world.pool):
                coin.probability = world.pool[int(draw * len(world.pool))]
        if chance < world.replacement:
            arm.pulls = arm.wins = 0
            arm.estimate = arm.memo = arm.other_memo = arm.faded_wins = arm.faded_losses = 0.0
            arm.born = t
        best = coin.probability if coin.probability > best else best
    if changed:
        for position in range(len(coins)):
            coin, gap = coins[position], best - coins[position].probability
            run.best_offers += coin.offered * (int(coin.gap == 0) - int(gap == 0))
            coin.gap = gap


@inlined
def next_match(world: Rows, row: int, run: Run) -> int:
    """Replay (Li et al. 2011): rows that show another item are passed over."""
    while run.place < len(world.items):
        run.place += 1
        if world.items[run.place - 1] == run.last:
            click = int(world.clicks[run.place - 1])
            run.clicks += click
            return click
    return -1
