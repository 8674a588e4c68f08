"""The bandit commands in Python. Each returns its rows, with the JSON object's rest in `.attrs`.

Keywords are config keys, such as `seed=1` or `bandit={"T": 1000}`, or the session's: `plugins`,
`plot`, `name`, `jobs`, `work_dir` and `data_dir`. `policy` takes names, functions and classes.
A run folder is made only with `work_dir`, or for figures, a name or a trace.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from rlsvdpp.api import bandits
from rlsvdpp.api.arguments import Source, opened, results_of
from rlsvdpp.api.session import PathName, as_list, usual_work_dir
from rlsvdpp.config.bandit import policy_names
from rlsvdpp.report.output import Report
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import user_path


def bandit_sim(
    config: PathName | None = None, *, ratings: Source = None, **settings: Any
) -> pd.DataFrame:
    """The rows of `rlsvdpp bandit-sim`. `ratings` is its --data: ratings, or a click log."""
    return _run(bandits.simulate_bandits, ratings, config, settings)


def bandit_replay(
    log: Source, config: PathName | None = None, *, uniform: bool | None = None, **settings: Any
) -> pd.DataFrame:
    """The rows of `rlsvdpp bandit-replay`."""
    return _run(bandits.replay_log, log, config, settings, uniform=uniform)


def bandit_next(
    log: Source,
    config: PathName | None = None,
    *,
    n: int | None = None,
    new: Any = None,
    floor: float | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """The rows of `rlsvdpp bandit-next`: `n` items and their propensities, from a log or counts."""
    return _run(bandits.next_items, log, config, settings, impressions=n, new=new, floor=floor)


def _run(
    job: Callable[..., Report], source: Any, name: Any, settings: dict[str, Any], **bandit: Any
) -> pd.DataFrame:
    policy = as_list(settings.pop("policy", None))
    settings["plugins"] = [*as_list(settings.get("plugins")), *filter(callable, policy)]
    names = [str(getattr(each, "__name__", each)) for each in policy]
    if len({*names}) < len({*map(repr, policy)}):
        raise InputError("Two of the policies have the same name. Define each with its own.")
    bandit["policy"] = policy_names(names)
    keys = {f"bandit.{key}": value for key, value in bandit.items() if value is not None}
    with opened([(None, source)], name, settings, overrides=keys) as (config, session):
        if config.bandit.trace and session.work_dir is None:
            session = replace(session, work_dir=user_path(usual_work_dir()))
        return results_of(job(config, session))
