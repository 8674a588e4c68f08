"""Where the arms' true probabilities come from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlsvdpp.config import Config
from rlsvdpp.config.data import DEMO
from rlsvdpp.runtime.arrays import Floats, Indices
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.progress import Progress, notes


@dataclass(frozen=True)
class ArmSource:
    description: str
    n_arms: int
    pool: Floats | None = None
    """The probabilities that each run takes N of. None draws them uniformly."""
    ids: list[str] | None = None
    titles: dict[str, str] | None = None

    @property
    def is_fixed(self) -> bool:
        return self.pool is not None and len(self.pool) == self.n_arms

    def draw(self, stream: np.random.Generator, runs: int) -> tuple[Floats, Indices]:
        """Probabilities, shape (runs, N), and the places in the pool of the first run's arms."""
        places = np.arange(self.n_arms)
        if self.pool is None:
            return stream.random((runs, self.n_arms)), places
        if self.is_fixed:
            return np.tile(self.pool, (runs, 1)), places
        picks = [stream.choice(len(self.pool), self.n_arms, replace=False) for _ in range(runs)]
        return self.pool[np.array(picks)], picks[0]

    def names(self, places: Indices) -> list[str]:
        return [self.ids[place] if self.ids else str(place + 1) for place in places.tolist()]


def arm_source(config: Config, data_dir: Path, progress: Progress) -> ArmSource:
    settings = config.bandit
    if settings.probs is not None:
        if config.data.source != DEMO:
            notes.info("bandit.probs gives the arms, so %s is not read.", config.data.source)
        return ArmSource("given probabilities", settings.n_arms, np.array(settings.probs, float))
    if config.data.source != DEMO:
        return _rated_items(config, data_dir, progress)
    if settings.threshold is not None or settings.pool is not None:
        raise InputError("A threshold or pool needs ratings to act on. Name them with --data.")
    return ArmSource("synthetic, drawn uniformly for each run", settings.n_arms)


def _rated_items(config: Config, data_dir: Path, progress: Progress) -> ArmSource:
    """Drawing one of an item's ratings gives a click with the item's share of high ratings."""
    from rlsvdpp.datasets.sources import load_ratings

    settings = config.bandit
    dataset = load_ratings(config.data, data_dir, progress)
    ratings = dataset.ratings.without_repeats()
    size = settings.pool or settings.n_arms
    if size > ratings.n_items:
        raise InputError(
            f"{dataset.name} has {ratings.n_items:,} items, too few for "
            f"{'a pool of' if settings.pool else 'N ='} {size:,}."
        )
    lowest, highest = float(ratings.values.min()), float(ratings.values.max())
    threshold = settings.click_threshold(*(config.data.scale or (lowest, highest)))
    if not lowest < threshold <= highest:
        raise InputError(
            f"A threshold of {threshold:g} cannot tell items apart: the ratings run from "
            f"{lowest:g} to {highest:g}."
        )
    counts = np.bincount(ratings.items)
    clicks = np.bincount(ratings.items, ratings.values >= threshold)
    items = np.argsort(-counts, kind="stable")[:size]
    drawn = "drawn for each run from " if size > settings.n_arms else ""
    description = (
        f"{drawn}the {size:,} most rated items of {dataset.name}; "
        f"a click is a rating of {threshold:g} or more"
    )
    ids = ratings.item_ids[items].tolist()
    return ArmSource(description, settings.n_arms, (clicks / counts)[items], ids, dataset.titles())
