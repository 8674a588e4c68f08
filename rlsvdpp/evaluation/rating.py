"""The rating task: predict each held-out rating."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from rlsvdpp.config import Config
from rlsvdpp.corrections.contract import (
    Correction,
    CorrectionContext,
    Offsets,
    OrderControl,
    corrected,
)
from rlsvdpp.corrections.view import View, held_out_view
from rlsvdpp.evaluation.outside import OutsideRows, outside_predictions
from rlsvdpp.evaluation.task import Block, Measure, Metric, Task
from rlsvdpp.models.fitted import Fitted
from rlsvdpp.runtime.arrays import Codes, Floats, Mask
from rlsvdpp.runtime.compiled import kernel


@dataclass(frozen=True)
class RatingTask(Task):
    _views: dict[Fitted, View] = field(default_factory=dict)
    references: ClassVar = {"mean": ("biases", {"n_epochs": 0}), "biases": ("biases", {})}

    @staticmethod
    def metric(config: Config) -> Metric:
        return Metric("rmse", 1, 0.5)

    def run(self, base: Fitted, corrector: Any = None) -> Floats:
        if corrector is None and base not in self._views:
            return base.predict(self.split.queries)
        return corrected(corrector, self._view(base))

    def read(self, name: str, rows: OutsideRows) -> Floats:
        return outside_predictions(name, rows, self.split.held_out)

    def measure(self, output: Floats, rows: Mask | None = None) -> Measure:
        chosen = slice(None) if rows is None else rows
        errors = (output - self.split.held_out.values)[chosen]
        [rmse], [mae] = _errors(errors, Offsets.constant(0, len(errors)))
        return self._measured(
            {"rmse": rmse, "mae": mae},
            chosen,
            np.square(errors, out=errors),
            np.broadcast_to(1.0, len(errors)),
        )

    def losses(
        self, base: Fitted, settings: Sequence[Correction], context: CorrectionContext
    ) -> list[float]:
        losses = np.empty(len(settings))
        for positions, corrector in type(settings[0]).fit_batch(settings, base, context):
            view = self._view(base)
            against = (*base.scale, self.split.held_out.values)
            losses[positions] = _errors(view.predictions, corrector.offsets(view), against)[0]
        return losses.tolist()

    def probed_rows(self, base: Fitted, control: OrderControl) -> Mask:
        return control.probed_rows(self._view(base))

    def exported(self, outputs: Mapping[str, Floats]) -> Iterator[Block]:
        yield self.split.held_out.columns() | dict(outputs)

    def _view(self, base: Fitted) -> View:
        if base not in self._views:
            self._views[base] = held_out_view(base, self.split, self.config.history)
        return self._views[base]


def _errors(
    predictions: Floats, offsets: Offsets, against: tuple[float, float, Floats] | None = None
) -> tuple[list[float], list[float]]:
    """The RMSE and the MAE of each setting. Neither depends on which other settings there are.

    `against` is the scale and the true ratings. Without it, the predictions are errors already.
    """
    squared, absolute = np.zeros((2, offsets.table.shape[1]))
    against = against or (-np.inf, np.inf, np.zeros(len(predictions)))
    _add_errors(predictions, offsets.cells, offsets.table, *against, squared, absolute)
    count = len(predictions) or np.nan
    return np.sqrt(squared / count).tolist(), (absolute / count).tolist()


@kernel
def _add_errors(
    predictions: Floats,
    cells: Codes,
    table: Floats,
    low: float,
    high: float,
    truth: Floats,
    squared: Floats,
    absolute: Floats,
) -> None:
    for row in range(len(truth)):
        cell, prediction, rating = cells[row], predictions[row], truth[row]
        for g in range(len(squared)):
            corrected = prediction + table[cell, g]
            corrected = low if corrected < low else high if corrected > high else corrected
            error = corrected - rating
            squared[g] += error * error
            absolute[g] += abs(error)
