"""The bandit commands. Their own options are named as the keys of the config's `bandit` section."""

from dataclasses import replace
from typing import Annotated, Any

from typer import Argument, Option

from rlsvdpp.cli.options import Shared, takes_all_but
from rlsvdpp.runtime.errors import InputError

_POLICIES = (
    "ucb1, ucb-tuned, kl-ucb, sliding-window-ucb, thompson, discounted-thompson, epsilon-greedy, "
    "random, or a plug-in's function or class"
)
_FOR_USERS = "For new users: local-gaussian, gaussian-posterior, linucb, linear-thompson, popular"


@takes_all_but("data", "alpha", "gamma")
def bandit_sim(
    shared: Shared,
    T: Annotated[int | None, Option("--T", "-T", help="Rounds (customers) in a run.")] = None,
    N: Annotated[int | None, Option("--N", "-N", help="Arms (dishes or items).")] = None,
    policy: Annotated[
        list[str] | None,
        Option(metavar="NAME", help=f"ucb-tutorial, {_POLICIES}. {_FOR_USERS}. Repeatable."),
    ] = None,
    runs: Annotated[int | None, Option(help="Seeded runs to average over.")] = None,
    probs: Annotated[
        str | None, Option(metavar="P,P,…", help="The arms' true probabilities.")
    ] = None,
    exploration: Annotated[
        float | None, Option(help="c in UCB1's bonus, sqrt(c ln t / n).")
    ] = None,
    epsilon: Annotated[float | None, Option(help="How often epsilon-greedy explores.")] = None,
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
        float | None, Option(help="With --data: the lowest rating that is a click.")
    ] = None,
    pool: Annotated[
        int | None, Option(help="With --data: draw from this many most rated items.")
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
    _run("simulate_bandits", **locals())


@takes_all_but("data", "alpha", "gamma", "data_dir", "plot", "jobs")
def bandit_next(
    shared: Shared,
    data: Annotated[
        str,
        Argument(metavar="LOG|COUNTS", help="Rows of item, click; or item, impressions, clicks."),
    ],
    policy: Annotated[
        list[str] | None, Option(metavar="NAME", help=f"{_POLICIES}.", show_default="thompson")
    ] = None,
    impressions: Annotated[
        int | None, Option("-n", metavar="N", help="Impressions to fill.", show_default="1")
    ] = None,
    new: Annotated[
        list[str] | None, Option(metavar="ITEM", help="An item that the log lacks. Repeatable.")
    ] = None,
    floor: Annotated[
        float | None, Option(metavar="SHARE", help="Spread this share evenly over the items.")
    ] = None,
) -> None:
    """Choose the items to show now, with the propensity to log for each.

    \b
    Example:
      rlsvdpp bandit-next log.csv -n 1000 --new video7 --format csv
    """
    _run("next_items", **locals())


@takes_all_but("data", "alpha", "gamma", "data_dir", "plot")
def bandit_replay(
    shared: Shared,
    data: Annotated[str, Argument(metavar="LOG", help="Rows of item, click, propensity and time.")],
    policy: Annotated[
        list[str] | None,
        Option(metavar="NAME", help=f"item:ID to always show one item, {_POLICIES}. Repeatable."),
    ] = None,
    uniform: Annotated[
        bool, Option("--uniform", help="The log showed every item with the same chance.")
    ] = False,
) -> None:
    """Estimate what each policy would have earned on a click log.

    \b
    Example:
      rlsvdpp bandit-replay log.csv --policy random --policy thompson
    """
    _run("replay_log", **locals())


def _run(job: str, shared: Shared, data: str | None, policy: list[str] | None, **own: Any) -> None:
    """`job` is a function of api.bandits, which is slow to import."""
    from rlsvdpp.config.bandit import policy_names

    own["policy"] = policy_names(policy)
    # An option that chooses the arms wins over the config's way of choosing them.
    cleared = ["bandit.N="] if own.get("probs") else ["bandit.probs="] if data else []
    shared = replace(shared, data=data, assignments=cleared + (shared.assignments or []))
    config = shared.config({f"bandit.{key}": v for key, v in own.items() if v is not False})
    with shared.session() as session:
        from rlsvdpp.api import bandits

        report = getattr(bandits, job)(config, session)
    shared.show(report)
