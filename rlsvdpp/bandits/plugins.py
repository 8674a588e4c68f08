"""A user's policy: `policy(arms, rng, t)`, or a class with that as its method `choose`."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from numbers import Integral
from reprlib import repr as short_repr
from typing import Any

import numba
import numpy as np

from rlsvdpp.bandits.choosing import Policy
from rlsvdpp.bandits.policies import POLICIES
from rlsvdpp.bandits.state import Arms, Round, Run, inlined
from rlsvdpp.runtime.arrays import Array
from rlsvdpp.runtime.errors import InputError, suggestion
from rlsvdpp.runtime.plugins import installed_plugins


def look_up(name: str, built_in: Collection[str], plugins: Mapping[str, Any]) -> tuple[str, Any]:
    """A policy's proper name, and its code if a plug-in holds it."""

    def among(names: Collection[str]) -> str | None:
        alike = [n for n in names if _spelling(n) == _spelling(name)]
        return name if name in names else next(iter(alike), None)

    plugins = _policies_in(plugins)
    if known := among(built_in):
        if rival := among(plugins):
            raise InputError(f"The plug-in {rival} has the name of a built-in policy. Rename it.")
        return known, None
    if not among(plugins):
        plugins = _policies_in(installed_plugins()) | plugins
    if known := among(plugins):
        return known, plugins[known]
    hint = suggestion(name.strip().lower(), [*built_in, *plugins])
    raise InputError(f"Unknown policy '{name[:100]}' for this world. {hint}")


def _spelling(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())


def _policies_in(plugins: Mapping[str, Any]) -> dict[str, Any]:
    """Less what a file merely imports, such as NumPy's `random`."""
    return {
        name: code
        for name, code in plugins.items()
        if inspect.isfunction(inspect.unwrap(code)) or inspect.isclass(code)
    }


def find_policy(name: str, plugins: Mapping[str, Any]) -> Policy:
    name, code = look_up(name, POLICIES, plugins)
    if code is None:
        return POLICIES[name]
    if not numba.extending.is_jitted(code):
        return Policy(name, as_written, plugin=code)
    checked = numba.njit(boundscheck=True, error_model="numpy")(code.py_func)
    return Policy(name, checked, plugin=code.py_func)


@inlined
def as_written(arms: Arms, run: Run, now: Round) -> int:
    """The choice that an Agent has made between two calls of the loop."""
    return run.last


class BadArmError(InputError):
    """It words its own message, so that compiled code can raise it too."""

    def __str__(self) -> str:
        name, chosen, t, n_arms = self.args
        shown = short_repr(chosen.tolist() if hasattr(chosen, "tolist") else chosen)
        return (
            f"The policy {name} chose {shown} in round {t:,}. "
            f"It must return a whole number from 0 to {n_arms - 1}, one of the {n_arms:,} arms."
        )


class Agent:
    """One run of a plug-in in plain Python, which sees `arms` and cannot change them."""

    def __init__(self, name: str, code: Any, arms: Array, rng: np.random.Generator) -> None:
        arms = arms.view()
        arms.flags.writeable = False
        self.name, self.rng, self.arms = name, rng, arms.view(np.recarray)
        # A record array would make a new view at each use of a field, which is slow. Views of
        # self.arms would form a cycle, and NumPy never frees those.
        vars(self.arms).update({field: arms[field] for field in arms.dtype.names or ()})
        instance: Any = code() if inspect.isclass(code) else None
        self._choose = code if instance is None else instance.choose
        self.update: Callable[[int, int], None] | None = getattr(instance, "update", None)

    def choose(self, t: int) -> int:
        chosen = self._choose(self.arms, self.rng, t)
        if not isinstance(chosen, Integral) or not 0 <= int(chosen) < len(self.arms):
            raise BadArmError(self.name, chosen, t, len(self.arms))
        return int(chosen)
