"""The config's `bandit` section."""

from typing import Annotated, Literal

from msgspec import Meta, structs

from rlsvdpp.config.section import Section

MAX_ARMS = 100_000
MAX_LAG = 1_000_000
MAX_PICKS = 200
ONE_ITEM = "item:"

Probability = Annotated[float, Meta(ge=0, le=1)]


def policy_names(given: list[str] | None) -> list[str] | None:
    """Each text may list several, but an item's id keeps its commas."""
    lists = [[text] if text.startswith(ONE_ITEM) else text.split(",") for text in given or []]
    return [name.strip() for names in lists for name in names if name.strip()] if given else None


class BanditConfig(Section, frozen=True):
    world: Literal["arms", "users"] = "arms"
    T: Annotated[int, Meta(ge=1, le=1_000_000_000)] | None = None
    """None means 1,000 rounds, or 40 picks for each new user."""
    N: Annotated[int, Meta(ge=1, le=MAX_ARMS)] | None = None
    """None means as many as `probs` lists, or else 10."""
    runs: Annotated[int, Meta(ge=1, le=10_000_000)] | None = None
    """None means 1,000, falling to 10 as T × N grows from a million to a hundred million."""
    policy: tuple[str, ...] | None = None
    """None means the command's own list."""
    exploration: Annotated[float, Meta(ge=0, le=1e6)] | None = None
    """None means the policy's own, or for new users the best on validation users."""
    noise: Annotated[float, Meta(ge=0.01, le=1e6)] | None = None
    """Of a new user's answers, against the items' variance. None means the best on validation."""
    epsilon: Probability = 0.1
    discount: Annotated[float, Meta(gt=0, le=1)] = 0.997
    window: Annotated[int, Meta(ge=1, le=MAX_LAG)] = 500
    batch: Annotated[int, Meta(ge=1, le=MAX_LAG)] = 1
    delay: Annotated[int, Meta(ge=0, le=MAX_LAG)] = 0
    drift: Probability = 0.0
    lifetime: Annotated[float, Meta(ge=1, le=1e300)] | None = None
    rates: tuple[Probability, Probability] = (0.0, 1.0)
    """The range of synthetic arms' probabilities."""
    probs: tuple[Probability, ...] | None = None
    threshold: Annotated[float, Meta(ge=-1e300, le=1e300)] | None = None
    """None means three quarters of the way up the rating scale."""
    pool: Annotated[int, Meta(ge=1)] | None = None
    """None means N, so that every run has the same items."""
    curves: bool = False
    """Write curves.csv into the run's folder."""
    trace: bool = False
    """Write trace.csv, every round of the first run, into the run's folder."""
    uniform: bool = False
    """A log without propensities showed every item with the same chance."""
    impressions: Annotated[int, Meta(ge=1, le=1_000_000)] = 1
    """How many bandit-next fills."""
    new: tuple[str | int, ...] = ()
    """Items that bandit-next may show although the log lacks them."""
    floor: Probability = 0.0
    """The share of impressions that bandit-next spreads evenly."""

    def __post_init__(self) -> None:
        if self.policy == ():
            raise ValueError("policy needs at least one name")
        if self.rates[0] > self.rates[1]:
            raise ValueError("rates must be the lowest and then the highest, as in [0.01, 0.05]")
        if self.world == "users":
            if self.rounds > MAX_PICKS:
                raise ValueError(f"T is the picks for each new user, at most {MAX_PICKS}")
            return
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

    def changed(self) -> set[str]:
        """The keys that differ from their defaults."""
        usual = structs.asdict(BanditConfig())
        return {key for key, value in usual.items() if getattr(self, key) != value}

    @property
    def rounds(self) -> int:
        return self.T or (40 if self.world == "users" else 1000)

    @property
    def n_arms(self) -> int:
        return len(self.probs) if self.probs else self.N or 10

    @property
    def n_runs(self) -> int:
        return self.runs or min(1000, max(10, 10**9 // (self.rounds * self.n_arms)))
