"""The items to show next, each with the propensity to log for it."""

import inspect

import numpy as np

from rlsvdpp.bandits.choosing import Policy
from rlsvdpp.bandits.logs import Log
from rlsvdpp.bandits.loop import Batch
from rlsvdpp.bandits.plugins import Agent
from rlsvdpp.bandits.state import ARM, Rules
from rlsvdpp.bandits.worlds import Rows
from rlsvdpp.config import Config
from rlsvdpp.runtime.arrays import Array, Floats, Indices
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.plugins import blamed_on

_ARM_VISITS = 50_000_000


def needs_order(policy: Policy) -> bool:
    forgets = bool({"discount", "window"} & set(policy.keys))
    return forgets or (inspect.isclass(policy.plugin) and hasattr(policy.plugin, "update"))


def allocate(log: Log, policy: Policy, config: Config) -> tuple[Floats, Indices]:
    """Each item's propensity, and an item for each impression, drawn independently.

    The policy's choices are counted over many tries, and items are drawn from those shares. So the
    propensities are exactly those of the draw, whatever the policy.
    """
    if policy.name == "ucb-tutorial":
        raise InputError(f"{policy.name} is only for simulations. Use ucb1.")
    if needs_order(policy) and log.times is None:
        raise InputError(f"{policy.name} learns in order, so it needs a log with a time column.")
    settings, size, rng = config.bandit, len(log.ids), log.stream(config.seed, "next")
    # Choices at random are shared out exactly, not counted.
    even = {"random": 1, "epsilon-greedy": settings.epsilon}.get(policy.name, 0)
    even = 1 - (1 - even) * (1 - settings.floor)
    rules = policy.rules(settings)._replace(epsilon=0.0)
    order = log.order(config.seed) if needs_order(policy) else np.empty(0, int)
    arms, t = _remembered(log, order, rules), int(log.impressions.sum()) + 1
    if policy.plugin:
        with blamed_on(f"The policy {policy.name}"):
            agent = Agent(policy.name, policy.plugin, arms, rng)
            if agent.update:
                for item, click in zip(log.items[order], log.clicked[order], strict=True):
                    agent.update(int(item), int(click))
            choices = [agent.choose(t) for _ in range(min(_tries(arms), 10_000))]
        shares = np.bincount(choices, minlength=size) / len(choices)
    else:
        shares = _shares(policy, rules, arms, t, rng)
    shares = ((1 - even) * shares + even / size).clip(max=1)
    return shares, rng.choice(size, settings.impressions, p=shares)


def _tries(arms: Array) -> int:
    return min(max(_ARM_VISITS // len(arms), 1000), 100_000)


def _remembered(log: Log, order: Indices, rules: Rules) -> Array:
    arms = np.zeros(len(log.ids), ARM)
    arms["pulls"], arms["wins"] = log.impressions, log.clicks
    if len(latest := order[::-1][: rules.window or None]):
        items, clicked = log.items[latest], log.clicked[latest]
        weights = rules.discount ** np.arange(len(latest))
        by_row = {"pulls": None, "wins": clicked}
        by_row |= {"faded_wins": weights * clicked, "faded_losses": weights * ~clicked}
        for field, values in by_row.items():
            arms[field] = np.bincount(items, values, len(arms))
    pulls = np.where(arms["pulls"] > 0, arms["pulls"], np.inf)
    arms["estimate"], arms["width"] = arms["wins"] / pulls, pulls**-0.5
    return arms


def _shares(policy: Policy, rules: Rules, arms: Array, t: int, rng: np.random.Generator) -> Floats:
    """Many runs choose from the same arms, in a world that ends before it answers."""
    keys = rng.integers(2**64, size=(_tries(arms), 2), dtype=np.uint64)
    nothing = Rows(np.empty(0, np.int32), np.empty(0, np.bool_))
    batch = Batch(policy, rules, nothing, 0, keys, np.array([1]))
    batch.arms = np.lib.stride_tricks.as_strided(arms, (len(keys), len(arms)), (0, arms.itemsize))
    batch.done, batch.last_round, batch.marks = t - 1, t, np.array([t])
    batch.play(1)
    shares = np.bincount(batch.runs["last"], minlength=len(arms)) / len(keys)
    # Items with the same counts get the same share.
    twins = np.unique(arms[["pulls", "wins", "faded_wins", "faded_losses"]], return_inverse=True)[1]
    return (np.bincount(twins, shares) / np.bincount(twins))[twins]
