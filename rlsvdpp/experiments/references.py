"""What a fold looks like without a factor model: its sizes, and two simple predictors' RMSE."""

import numpy as np

from rlsvdpp.config import Config
from rlsvdpp.datasets.splits import Fold
from rlsvdpp.experiments.workbench import Workbench, scale_of
from rlsvdpp.models.biases import fit_biases


def fold_references(bench: Workbench, config: Config, fold: Fold) -> dict[str, float]:
    split = bench.split(config, fold, "test")
    test, queries = split.held_out, split.queries
    biases = fit_biases(split.train)
    predictions = biases.score(queries).clip(*scale_of(config, split.train))
    return {
        "mean_rmse": float(np.sqrt(np.mean((biases.mean - test.values) ** 2))),
        "biases_rmse": float(np.sqrt(np.mean((predictions - test.values) ** 2))),
        "train_ratings": len(split.train),
        "test_ratings": len(test),
        "unknown_users": len(np.unique(test.users[queries.users < 0])),
        "unknown_items": len(np.unique(test.items[queries.items < 0])),
        "ratings_with_unknowns": int(np.count_nonzero((queries.users < 0) | (queries.items < 0))),
    }
