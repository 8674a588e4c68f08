"""The table of corrections."""

from collections.abc import Callable
from dataclasses import dataclass

from rlsvdpp.corrections.base import Correction, Lesson, SavableCorrection
from rlsvdpp.corrections.controls import learn_offset, learn_shuffled
from rlsvdpp.corrections.qtable import QTable, learn_q
from rlsvdpp.corrections.trace import Trace, learn_trace

NONE = "none"


@dataclass(frozen=True)
class CorrectionKind:
    label: str
    """The corrected model's name, with {} for the base's."""
    learn: Callable[[Lesson], Correction]
    has_settings: bool = False
    """Whether it is learned for each α and γ."""
    saved_as: type[SavableCorrection] | None = None

    @property
    def is_control(self) -> bool:
        return self.saved_as is None


CORRECTIONS = {
    "q": CorrectionKind("RL-{}", learn_q, has_settings=True, saved_as=QTable),
    "trace": CorrectionKind("{} trace", learn_trace, saved_as=Trace),
    "offset": CorrectionKind("{} offset", learn_offset),
    "shuffled": CorrectionKind("{} shuffled", learn_shuffled, has_settings=True),
}
