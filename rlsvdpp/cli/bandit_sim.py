"""The bandit-sim command."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from rlsvdpp.cli.options import Shared, takes_all_but
from rlsvdpp.runtime.errors import InputError

POLICIES = (
    "ucb1, ucb-tuned, kl-ucb, sliding-window-ucb, thompson, discounted-thompson, epsilon-greedy, "
    "random, or a plug-in's function or class"
)
_FOR_USERS = "For new users: local-gaussian, gaussian-posterior, linucb, linear-thompson, popular"


def policy_names(given: list[str] | None) -> list[str] | None:
    """Each --policy may be a list, but an item's id keeps its commas."""
    lists = [[text] if text.startswith("item:") else text.split(",") for text in given or []]
    return [name.strip() for names in lists for name in names if name.strip()] if given else None


@takes_all_but("data", "alpha", "gamma")
def bandit_sim(
    shared: Shared,
    rounds: Annotated[int | None, Option("--T", "-T", help="Rounds (customers) in a run.")] = None,
    arms: Annotated[int | None, Option("--N", "-N", help="Arms (dishes or items).")] = None,
    policy: Annotated[
        list[str] | None,
        Option(metavar="NAME", help=f"ucb-tutorial, {POLICIES}. {_FOR_USERS}. Repeatable."),
    ] = None,
    runs: Annotated[int | None, Option("--runs", help="Seeded runs to average over.")] = None,
    probs: Annotated[
        str | None, Option("--probs", metavar="P,P,…", help="The arms' true probabilities.")
    ] = None,
    exploration: Annotated[
        float | None, Option("--exploration", help="c in UCB1's bonus, sqrt(c ln t / n).")
    ] = None,
    epsilon: Annotated[
        float | None, Option("--epsilon", help="How often epsilon-greedy explores.")
    ] = None,
    batch: Annotated[int | None, Option(metavar="B", help="Policies learn every B rounds.")] = None,
    delay: Annotated[int | None, Option(metavar="D", help="Feedback is D rounds late.")] = None,
    drift: Annotated[
        float | None, Option(metavar="P", help="Each arm's chance of a new probability each round.")
    ] = None,
    lifetime: Annotated[
        float | None, Option(metavar="L", help="New arms replace old after L rounds on average.")
    ] = None,
    world: Annotated[
        str | None, Option(metavar="NAME", help="arms, or users: new users from --data.")
    ] = None,
    data: Annotated[
        str | None, Option(metavar="FILE", help="Ratings, a click log, or a MovieLens set's name.")
    ] = None,
    threshold: Annotated[
        float | None, Option("--threshold", help="With --data: the lowest rating that is a click.")
    ] = None,
    pool: Annotated[
        int | None, Option("--pool", help="With --data: draw from this many most rated items.")
    ] = None,
    curves: Annotated[
        bool, Option("--curves", help="Write the curves as CSV into the run's folder.")
    ] = False,
    trace: Annotated[
        bool, Option("--trace", help="Write the first run's rounds as CSV into the run's folder.")
    ] = False,
) -> None:
    """Simulate UCB and other bandit policies, and compare their regret.

    \b
    Example:
      rlsvdpp bandit-sim --T 1000 --N 10
      rlsvdpp bandit-sim --probs 0.3,0.5,0.6 --policy ucb1 --policy kl-ucb --plot
      rlsvdpp bandit-sim --config bandit-videos.yaml --batch 500
      rlsvdpp bandit-sim --config bandit-users.yaml
    """
    if probs is not None and (data, threshold, pool) != (None, None, None):
        raise InputError("--probs gives the arms, so leave out --data, --threshold and --pool.")
    given = {
        "bandit.T": rounds,
        "bandit.N": arms,
        "bandit.policy": policy_names(policy),
        "bandit.runs": runs,
        "bandit.probs": probs,
        "bandit.exploration": exploration,
        "bandit.epsilon": epsilon,
        "bandit.batch": batch,
        "bandit.delay": delay,
        "bandit.drift": drift,
        "bandit.lifetime": lifetime,
        "bandit.world": world,
        "bandit.threshold": threshold,
        "bandit.pool": pool,
        "bandit.curves": curves or None,
        "bandit.trace": trace or None,
        "data.source": data,
    }
    # An option that chooses the arms wins over the config's way of choosing them.
    cleared = ["bandit.N="] if probs is not None else ["bandit.probs="] if data else []
    config = replace(shared, assignments=cleared + (shared.assignments or [])).config(given)
    with shared.session() as session:
        from rlsvdpp.api.bandits import simulate_bandits

        report = simulate_bandits(config, session)
    shared.show(report)
