"""The typed config. Models' parameters, with their defaults, belong to the models."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from rlsvdpp.config.bandit import BanditConfig
from rlsvdpp.config.data import DataConfig
from rlsvdpp.config.section import Section

TIME_SPLITS = ("user-time", "global-time", "last")

Fraction = Annotated[float, Meta(gt=0, lt=1)]
SplitKind = Literal["random", "kfold", "user-time", "global-time", "last", "files"]


class SplitConfig(Section, frozen=True):
    kind: SplitKind | None = None
    """None means random, except that `train` learns to rank on a user-time split."""
    test_fraction: Fraction = 0.2
    validation_fraction: Fraction = 0.2
    folds: Annotated[int, Meta(ge=2, le=100)] = 5
    repeats: Annotated[int, Meta(ge=1, le=100)] = 1


class TuneConfig(Section, frozen=True):
    trials: Annotated[int, Meta(ge=1, le=10_000)] = 30


class RankingConfig(Section, frozen=True):
    k: tuple[Annotated[int, Meta(ge=1, le=1000)], ...] = (10,)
    """Models are selected and compared by NDCG at the first."""
    relevant: Annotated[float, Meta(ge=-1e300, le=1e300)] | Literal["all"] | None = None
    """None means three quarters of the way up the rating scale."""
    query_time: bool = False
    order: Literal["liking", "rating"] = "liking"

    def __post_init__(self) -> None:
        if not self.k:
            raise ValueError("k needs at least one length of list")


class Config(Section, frozen=True):
    task: Literal["rating", "ranking"] | None = None
    """None means ranking for data without ratings. Likewise, the data settle other Nones."""
    data: DataConfig = DataConfig()
    split: SplitConfig = SplitConfig()
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    engine: Literal["fast", "surprise"] = "fast"
    bases: tuple[str, ...] | None = None
    corrections: tuple[str, ...] | None = None
    history: Literal["train", "filled", "revealed"] = "train"
    models: tuple[tuple[str, Any], ...] = ()
    """Dotted keys such as `svdpp.n_factors` or `models.knn.k`, each with its value."""
    tune: TuneConfig = TuneConfig()
    ranking: RankingConfig = RankingConfig()
    slices: tuple[Literal["popularity", "activity", "rating", "known"], ...] = ()
    grid: tuple[tuple[str, tuple[Any, ...]], ...] = ()
    """Dotted keys, each with its values. Written as a mapping."""
    bandit: BanditConfig = BanditConfig()

    def __post_init__(self) -> None:
        if self.bases == ():
            raise ValueError("bases needs at least one model")
        if self.grid:  # Each of its combinations is checked in turn.
            return
        kind = self.split.kind or "random"
        if self.history == "revealed" and kind not in TIME_SPLITS:
            raise ValueError(
                "history: revealed needs split.kind user-time or global-time. Under a "
                f"{kind} split, the model has already seen later ratings, so revealing "
                "held-out ones would not imitate online use"
            )
        if kind == "files" and self.data.test is None:
            raise ValueError("split.kind: files needs the test file in data.test")
        if kind != "files" and self.data.test is not None:
            raise ValueError(
                f"data.test would be ignored under a {kind} split; set split.kind: files"
            )
