"""Evaluation, sweeps, trained predictors and the work folder."""
