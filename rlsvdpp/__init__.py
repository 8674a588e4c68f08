"""Recommender experiments: does the order of a user's ratings help, and is the gain real?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlsvdpp.api.bandit_frames import bandit_next, bandit_replay, bandit_sim
    from rlsvdpp.api.checks import check_model
    from rlsvdpp.api.frames import Model, evaluate, fit, load, runs, split, sweep, train
    from rlsvdpp.corrections.contract import Correction
    from rlsvdpp.models.algorithms import FastSVD, FastSVDpp
    from rlsvdpp.models.contract import Estimator

from rlsvdpp.runtime.errors import InputError, RlsvdppError

__version__ = "0.2.0"
_HOMES = {
    "api.bandit_frames": ("bandit_next", "bandit_replay", "bandit_sim"),
    "api.checks": ("check_model",),
    "api.frames": ("Model", "evaluate", "fit", "load", "runs", "split", "sweep", "train"),
    "corrections.contract": ("Correction",),
    "models.algorithms": ("FastSVD", "FastSVDpp"),
    "models.contract": ("Estimator",),
}
__all__ = [
    "Correction",
    "Estimator",
    "FastSVD",
    "FastSVDpp",
    "InputError",
    "Model",
    "RlsvdppError",
    "bandit_next",
    "bandit_replay",
    "bandit_sim",
    "check_model",
    "evaluate",
    "fit",
    "load",
    "runs",
    "split",
    "sweep",
    "train",
]


def __getattr__(name: str) -> Any:
    """Imports wait for first use, so that the command line starts quickly."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"rlsvdpp.{home}"), name)
    raise AttributeError(f"module 'rlsvdpp' has no attribute '{name}'")
