"""The built-in models, one line each. A model's module is imported only when it is used."""

from pkgutil import resolve_name
from typing import Any

BASES = {
    "svd": "models.svd:SVD",
    "svdpp": "models.svd:SVDpp",
    "bayes": "models.bayes.estimator:Bayes",
    "biases": "models.biases:Biases",
    "popular": "models.popular:Popular",
    "ease": "models.ease:Ease",
    "sequence": "models.sequence:Sequence",
}
CORRECTIONS = {
    "q": "corrections.qtable:QLearning",
    "trace": "corrections.trace:Trace",
    "offset": "corrections.controls:Offset",
    "shuffled": "corrections.controls:Shuffled",
}
BUILT_IN = BASES | CORRECTIONS
FOR_RANKING = {"shuffled": "corrections.controls:ShuffledOrder"}
"""Names that mean another class in the ranking task."""
NONE = "none"

_RANKERS = ("popular", "ease", "sequence")
USUAL_BASES = {"rating": ("svd", "svdpp"), "ranking": _RANKERS}
STRONG_BASES = {"rating": ("biases", "svdpp", "bayes"), "ranking": _RANKERS}
USUAL_CORRECTIONS = {"rating": ("q", "offset", "shuffled"), "ranking": ("shuffled",)}
SHOWN_PARAMETERS = {"alpha": "α", "gamma": "γ"}
"""Corrections' parameters that have columns of their own."""


def built_in_class(name: str, task: str | None = None) -> Any:
    homes = BUILT_IN | FOR_RANKING if task == "ranking" else BUILT_IN
    return resolve_name(f"rlsvdpp.{homes[name]}")
