"""The bandit commands in Python. Each returns its rows, with the JSON object's rest in `.attrs`.

Keywords are config keys, such as `seed=1` or `bandit={"T": 1000}`, or the session's: `plugins`,
`plot`, `name`, `jobs`, `work_dir` and `data_dir`. `policy` takes names, functions and classes.
A run folder is made only with `work_dir`, or for figures, a name or a trace.
"""

import os
from collections.abc import Callable
from typing import Any

import pandas as pd

from rlsvdpp.api import bandits
from rlsvdpp.api.session import PathName, open_session, usual_work_dir
from rlsvdpp.config import load_config
from rlsvdpp.report.output import Report
from rlsvdpp.runtime.errors import InputError

Source = pd.DataFrame | PathName
_SESSION = ("plot", "name", "jobs", "work_dir", "data_dir")


def bandit_sim(
    config: PathName | None = None, *, ratings: Source | None = None, **settings: Any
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
    if not isinstance(name, str | os.PathLike | None):
        raise InputError(
            f"config is a YAML file's name, not {type(name).__name__}. Give settings as keywords."
        )
    if not isinstance(source, pd.DataFrame | str | os.PathLike | None):
        raise InputError(f"Give the data as a DataFrame or a file, not {type(source).__name__}.")
    session = {key: settings.pop(key) for key in _SESSION if key in settings}
    plugins, policy = _listed(settings.pop("plugins", [])), _listed(settings.pop("policy", []))
    plugins += filter(callable, policy)
    names = [getattr(each, "__name__", each) for each in policy]
    if len({*map(str, names)}) < len({*map(repr, policy)}):
        raise InputError("Two of the policies have the same name. Define each with its own.")
    is_text = len(names) == 1 and not str(names[0]).startswith("item:")  # It may list several.
    bandit["policy"] = names[0] if is_text else names or None
    frame = source if isinstance(source, pd.DataFrame) else None
    given = {f"bandit.{key}": value for key, value in bandit.items()}
    given["data.source"] = source if frame is None else "DataFrame"
    given = {key: value for key, value in given.items() if value is not None}
    config = load_config(None if name is None else os.fspath(name), settings, given)
    if config.bandit.trace and not session.get("work_dir"):
        session["work_dir"] = usual_work_dir()
    with open_session(plugins=plugins, **session) as opened:
        report = job(config, opened, frame)
    results = pd.DataFrame(report.results)
    results.attrs = {k: _Shared(v) if type(v) is list else v for k, v in report.details.items()}
    return results


class _Shared(list):
    """pandas copies `attrs` at every step, which a row for each arm would make slow."""

    def __deepcopy__(self, memo: Any) -> "_Shared":
        return self


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]
