"""Rating-prediction experiments: does the order of a user's ratings help, and is the gain real?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlsvdpp.api.frames import Model, bandit_sim, evaluate, fit, load, sweep
    from rlsvdpp.models.algorithms import FastSVD, FastSVDpp

from rlsvdpp.runtime.errors import InputError, RlsvdppError

__version__ = "0.1.0"
__all__ = [
    "FastSVD",
    "FastSVDpp",
    "InputError",
    "Model",
    "RlsvdppError",
    "bandit_sim",
    "evaluate",
    "fit",
    "load",
    "sweep",
]


def __getattr__(name: str) -> Any:
    """Imports wait for first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'rlsvdpp' has no attribute '{name}'")
    home = "models.algorithms" if name.startswith("Fast") else "api.frames"
    return getattr(import_module(f"rlsvdpp.{home}"), name)
