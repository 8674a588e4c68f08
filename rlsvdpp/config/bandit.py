"""The config's `bandit` section."""

from typing import Annotated

from msgspec import Meta

from rlsvdpp.config.section import Section

MAX_ROUNDS = 1_000_000_000
MAX_ARMS = 100_000
MAX_RUNS = 10_000_000

Probability = Annotated[float, Meta(ge=0, le=1)]


class BanditConfig(Section, frozen=True):
    T: Annotated[int, Meta(ge=1, le=MAX_ROUNDS)] = 1000
    N: Annotated[int, Meta(ge=1, le=MAX_ARMS)] | None = None
    """None means as many as `probs` lists, or else 10."""
    runs: Annotated[int, Meta(ge=1, le=MAX_RUNS)] | None = None
    """None means 1,000, falling to 10 as T × N grows from a million to a hundred million."""
    policy: tuple[str, ...] = ("ucb1", "thompson", "random")
    exploration: Annotated[float, Meta(ge=0, le=1e6)] = 2.0
    epsilon: Probability = 0.1
    probs: tuple[Probability, ...] | None = None
    threshold: Annotated[float, Meta(ge=-1e300, le=1e300)] | None = None
    """None means three quarters of the way up the rating scale."""
    pool: Annotated[int, Meta(ge=1)] | None = None
    """None means N, so that every run has the same items."""
    curves: bool = False
    """Write curves.csv into the run's folder."""
    trace: bool = False
    """Write trace.csv, every round of the first run, into the run's folder."""

    def __post_init__(self) -> None:
        if not self.policy:
            raise ValueError("policy needs at least one name")
        if self.probs is not None:
            count = len(self.probs)
            if not 1 <= count <= MAX_ARMS:
                raise ValueError(f"probs must list from 1 to {MAX_ARMS:,} values, not {count:,}")
            if self.N not in (None, count):
                raise ValueError(
                    f"N is {self.N}, but probs lists {count}. Give one probability for each "
                    "arm, or leave N out"
                )
        elif self.pool is not None and self.pool < self.n_arms:
            raise ValueError(f"a pool of {self.pool} items cannot fill N = {self.n_arms} arms")

    @property
    def n_arms(self) -> int:
        return len(self.probs) if self.probs else self.N or 10

    @property
    def n_runs(self) -> int:
        return self.runs or min(1000, max(10, 10**9 // (self.T * self.n_arms)))

    def click_threshold(self, lowest: float, highest: float) -> float:
        return 0.25 * lowest + 0.75 * highest if self.threshold is None else self.threshold
