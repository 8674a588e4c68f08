"""A Bayesian time-aware factor model, fitted by Gibbs sampling. docs/bayes.md has the equations."""
