"""The bandit-next and bandit-replay commands."""

from typing import Annotated

from typer import Argument, Option

from rlsvdpp.cli.bandit_sim import POLICIES, policy_names
from rlsvdpp.cli.options import Shared, takes_all_but


@takes_all_but("data", "alpha", "gamma", "data_dir", "plot", "jobs")
def bandit_next(
    shared: Shared,
    log: Annotated[
        str,
        Argument(metavar="LOG|COUNTS", help="Rows of item, click; or item, impressions, clicks."),
    ],
    policy: Annotated[
        str | None, Option(metavar="NAME", help=f"{POLICIES}.", show_default="thompson")
    ] = None,
    count: Annotated[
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
    bandit = {"policy": policy, "impressions": count, "new": new, "floor": floor}
    given = {f"bandit.{key}": value for key, value in bandit.items()}
    config = shared.config({"data.source": log, **given})
    with shared.session() as session:
        from rlsvdpp.api.bandits import next_items

        report = next_items(config, session)
    shared.show(report)


@takes_all_but("data", "alpha", "gamma", "data_dir")
def bandit_replay(
    shared: Shared,
    log: Annotated[str, Argument(metavar="LOG", help="Rows of item, click, propensity and time.")],
    policy: Annotated[
        list[str] | None,
        Option(metavar="NAME", help=f"item:ID to always show one item, {POLICIES}. Repeatable."),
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
    given = {"bandit.policy": policy_names(policy), "bandit.uniform": uniform or None}
    config = shared.config({"data.source": log, **given})
    with shared.session() as session:
        from rlsvdpp.api.bandits import replay_log

        report = replay_log(config, session)
    shared.show(report)
