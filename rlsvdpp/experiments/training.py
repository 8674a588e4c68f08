"""Training one predictor for each base, on a training part or on every rating."""

from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import msgspec

from rlsvdpp import __version__
from rlsvdpp.config import Config
from rlsvdpp.config.schema import QConfig
from rlsvdpp.corrections.base import SavableCorrection
from rlsvdpp.corrections.catalogue import CORRECTIONS, NONE
from rlsvdpp.corrections.qtable import settings_of
from rlsvdpp.datasets.sources import Dataset
from rlsvdpp.datasets.splits import Fold
from rlsvdpp.experiments.jobs import run_job
from rlsvdpp.experiments.planning import best_setting, require_room, validation_job
from rlsvdpp.experiments.pools import local_pool, run_all
from rlsvdpp.experiments.predictor import Predictor
from rlsvdpp.experiments.workbench import Fit, Workbench
from rlsvdpp.runtime.progress import notes


@dataclass(frozen=True)
class Trained:
    fit: Fit
    correction_name: str
    correction: SavableCorrection | None
    setting: QConfig | None
    validation_rmse: float | None
    """None where there was nothing to choose."""

    def predictor(self, dataset: Dataset) -> Predictor:
        config, titles = self.fit.config, dataset.titles()
        columns = config.data.columns
        provenance: dict[str, Any] = {
            "rlsvdpp": __version__,
            "data": dataset.name,
            "id_columns": [columns.user or 0, 1 if columns.item is None else columns.item],
            "recipe": msgspec.to_builtins(self.fit.recipe),
            "split": msgspec.to_builtins(config.split),
            "q": msgspec.to_builtins(self.setting),
        }
        known = {item: titles[item] for item in self.fit.base.train.item_ids if item in titles}
        names = self.fit.recipe.base, self.correction_name
        return Predictor(*names, self.fit.base, self.correction, known, provenance)


def main_base(config: Config) -> str:
    """The base to keep where only one can be."""
    return "svdpp" if "svdpp" in config.bases else config.bases[0]


def for_saving(config: Config) -> Config:
    """A saved model predicts with `history: train`, so it has to learn and select that way too."""
    if config.history != "train":
        notes.info("A saved model uses history: train, not %s.", config.history)
    return msgspec.structs.replace(config, history="train")


def train(bench: Workbench, config: Config, correction: str, all_data: bool) -> list[Trained]:
    """Each base with the correction, on the first fold's training part unless `all_data`."""
    require_room(config, bench)
    config = msgspec.structs.replace(
        config, corrections=() if correction == NONE else (correction,)
    )
    fold = Fold(config.seed, all_data=all_data)
    with local_pool(bench, config.engine) as submit:
        tasks = [
            partial(_train, config=config, fold=fold, base=base, correction=correction)
            for base in config.bases
        ]
        return run_all(bench, submit, tasks, "Training")


def _train(bench: Workbench, config: Config, fold: Fold, base: str, correction: str) -> Trained:
    tuned = correction != NONE and CORRECTIONS[correction].has_settings
    setting, validation_rmse = config.q, None
    if tuned and len(settings_of(config.q)) > 1:
        scores = run_job(bench, validation_job(config, fold, base))
        setting, validation_rmse = best_setting(scores, correction, config.q)
    fit = bench.fit(config, base, bench.training(config, fold), fold.seed)
    learned = None if correction == NONE else bench.learn(fit, correction, setting)[0]
    savable = cast(SavableCorrection | None, learned)
    return Trained(fit, correction, savable, setting if tuned else None, validation_rmse)
