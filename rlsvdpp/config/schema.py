"""The typed config. This package is the only home of defaults, apart from Surprise's own."""

from typing import Annotated, Any, Literal

from msgspec import Meta, structs

from rlsvdpp.config.bandit import BanditConfig
from rlsvdpp.config.bayes import BayesConfig
from rlsvdpp.config.data import DataConfig
from rlsvdpp.config.section import Section

MAX_SETTINGS = 100_000
TIME_SPLITS = ("user-time", "global-time")

BaseName = Literal["svd", "svdpp", "bayes"]
CorrectionName = Literal["q", "trace", "offset", "shuffled"]
HistoryName = Literal["train", "filled", "revealed"]
Fraction = Annotated[float, Meta(gt=0, lt=1)]
Rate = Annotated[float, Meta(ge=0, le=1e6)]


class SplitConfig(Section, frozen=True):
    kind: Literal["random", "kfold", "user-time", "global-time", "files"] = "random"
    test_fraction: Fraction = 0.2
    validation_fraction: Fraction = 0.2
    folds: Annotated[int, Meta(ge=2, le=100)] = 5
    repeats: Annotated[int, Meta(ge=1, le=100)] = 1


class SgdConfig(Section, frozen=True, omit_defaults=True):
    """Surprise's parameters. One left as None takes Surprise's default."""

    n_factors: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    n_epochs: Annotated[int, Meta(ge=0, le=100_000)] | None = None
    init_mean: Annotated[float, Meta(ge=-1e6, le=1e6)] | None = None
    init_std_dev: Rate | None = None
    lr_all: Rate | None = None
    lr_bu: Rate | None = None
    lr_bi: Rate | None = None
    lr_pu: Rate | None = None
    lr_qi: Rate | None = None
    reg_all: Rate | None = None
    reg_bu: Rate | None = None
    reg_bi: Rate | None = None
    reg_pu: Rate | None = None
    reg_qi: Rate | None = None
    random_state: Annotated[int, Meta(ge=0, lt=2**32)] | None = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in structs.asdict(self).items() if value is not None}


class SvdConfig(SgdConfig, frozen=True):
    biased: bool | None = None


class SvdppConfig(SgdConfig, frozen=True):
    lr_yj: Rate | None = None
    reg_yj: Rate | None = None


class QConfig(Section, frozen=True):
    alpha: tuple[Annotated[float, Meta(ge=0, le=1)], ...] = (3e-6, 3e-5, 3e-4, 3e-3)
    gamma: tuple[Annotated[float, Meta(ge=0, lt=1)], ...] = (0.0, 0.4, 0.5, 0.6)
    passes: Annotated[int, Meta(ge=1, le=1000)] = 1
    max_levels: Annotated[int, Meta(ge=2, le=128)] = 21
    bins: Annotated[int, Meta(ge=2, le=128)] = 10

    def __post_init__(self) -> None:
        if not (self.alpha and self.gamma):
            raise ValueError("alpha and gamma each need at least one value")
        if set(self.alpha) == {0, 1}:
            raise ValueError("alpha is read as the list 0 and 1; write 0.001, not 0,001")
        if (count := len(self.alpha) * len(self.gamma)) > MAX_SETTINGS:
            raise ValueError(f"{count:,} settings are more than the limit of {MAX_SETTINGS:,}")


class Config(Section, frozen=True):
    data: DataConfig = DataConfig()
    split: SplitConfig = SplitConfig()
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    engine: Literal["fast", "surprise"] = "fast"
    bases: tuple[BaseName, ...] = ("svd", "svdpp")
    corrections: tuple[CorrectionName, ...] | None = None
    """None means `q` where the ratings have times, and no correction where they do not."""
    history: HistoryName = "train"
    svd: SvdConfig = SvdConfig()
    svdpp: SvdppConfig = SvdppConfig()
    bayes: BayesConfig = BayesConfig()
    q: QConfig = QConfig()
    grid: tuple[tuple[str, tuple[Any, ...]], ...] = ()
    """For `sweep`: dotted keys, each with its values. Written as a mapping."""
    bandit: BanditConfig = BanditConfig()

    def __post_init__(self) -> None:
        if not self.bases:
            raise ValueError("bases needs at least one model")
        if self.grid:  # Each of its combinations is checked in turn.
            return
        if self.history == "revealed" and self.split.kind not in TIME_SPLITS:
            raise ValueError(
                "history: revealed needs split.kind user-time or global-time. Under a "
                f"{self.split.kind} split, the model has already seen later ratings, so revealing "
                "held-out ones would not imitate online use"
            )
        if self.split.kind == "files" and self.data.test is None:
            raise ValueError("split.kind: files needs the test file in data.test")
        if self.split.kind != "files" and self.data.test is not None:
            raise ValueError(
                f"data.test would be ignored under a {self.split.kind} split; set split.kind: files"
            )

    def main_correction(self) -> Literal["q", "trace"] | None:
        """The listed correction that a single model would hold."""
        listed = self.corrections or ()
        return "q" if "q" in listed else "trace" if "trace" in listed else None

    def idle_keys(self) -> list[str]:
        """Keys that differ from their defaults although nothing in this config uses them."""
        kind, plain = self.split.kind, SplitConfig()
        idle = {
            "split.folds": kind != "kfold" and self.split.folds != plain.folds,
            "split.test_fraction": kind in ("kfold", "files")
            and self.split.test_fraction != plain.test_fraction,
        }
        return [] if self.grid else [key for key, is_idle in idle.items() if is_idle]
