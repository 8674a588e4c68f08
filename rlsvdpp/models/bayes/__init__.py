"""A Bayesian time-aware factor model, fitted by Gibbs sampling. docs/bayes.md has the equations."""

from rlsvdpp.models.bayes.fitting import fit_bayes, memory_needed
from rlsvdpp.models.bayes.model import BayesModel

__all__ = ["BayesModel", "fit_bayes", "memory_needed"]
