"""Where the arms' true probabilities come from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlsvdpp.config import Config
from rlsvdpp.config.data import DEMO, lowest_like
from rlsvdpp.runtime.arrays import Floats, Indices
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.progress import Progress, notes


@dataclass(frozen=True)
class ArmSource:
    description: str
    n_arms: int
    pool: Floats | None = None
    """The probabilities that each run takes N of. None draws them uniformly within `rates`."""
    ids: list[str] | None = None
    titles: dict[str, str] | None = None
    rates: tuple[float, float] = (0.0, 1.0)

    @property
    def is_fixed(self) -> bool:
        return self.pool is not None and len(self.pool) == self.n_arms

    def draw(self, stream: np.random.Generator, runs: int) -> tuple[Floats, Indices]:
        """Probabilities, shape (runs, N), and the places in the pool of the first run's arms."""
        places = np.arange(self.n_arms)
        if self.pool is None:
            return stream.uniform(*self.rates, (runs, self.n_arms)), places
        if self.is_fixed:
            return np.tile(self.pool, (runs, 1)), places
        picks = [stream.choice(len(self.pool), self.n_arms, replace=False) for _ in range(runs)]
        return self.pool[np.array(picks)], picks[0]

    def names(self, places: Indices) -> list[str]:
        return [self.ids[place] if self.ids else str(place + 1) for place in places.tolist()]


def arm_source(config: Config, data_dir: Path, progress: Progress, frame: Any = None) -> ArmSource:
    """A DataFrame may stand in for the config's data."""
    settings = config.bandit
    if settings.probs is not None:
        if config.data.source != DEMO:
            notes.info("bandit.probs gives the arms, so %s is not read.", config.data.source)
        return ArmSource("given probabilities", settings.n_arms, np.array(settings.probs, float))
    if config.data.source != DEMO:
        return _real_items(config, data_dir, progress, frame)
    if settings.threshold is not None or settings.pool is not None:
        raise InputError("A threshold or pool needs ratings to act on. Name them with --data.")
    within = "" if settings.rates == (0, 1) else " from {:g} to {:g}".format(*settings.rates)
    description = f"synthetic, drawn uniformly{within} for each run"
    return ArmSource(description, settings.n_arms, rates=settings.rates)


def click_threshold(ratings: Floats, config: Config) -> float:
    lowest, highest = float(ratings.min()), float(ratings.max())
    if (threshold := config.bandit.threshold) is None:
        threshold = lowest_like(config.data.scale or (lowest, highest))
    if not lowest < threshold <= highest:
        raise InputError(
            f"A threshold of {threshold:g} cannot tell items apart: the ratings run from "
            f"{lowest:g} to {highest:g}."
        )
    return threshold


def _real_items(config: Config, data_dir: Path, progress: Progress, frame: Any) -> ArmSource:
    """An offer draws one of the item's rows. Repeated pairs of user and item all count."""
    from rlsvdpp.bandits.logs import is_log, read_log
    from rlsvdpp.datasets.sources import load_ratings

    settings, source = config.bandit, Path(config.data.source) if frame is None else frame
    if is_log(source, config.data):
        log = read_log(source, config, progress)
        name, ids, counts, clicks, titles = log.name, log.ids, log.impressions, log.clicks, {}
        n_arms = settings.N or min(settings.n_arms, int(np.count_nonzero(counts))) or 1
        kind = f"shown items of {name}, at their click rates there"
    else:
        dataset = load_ratings(config.data, data_dir, progress, frame)
        name, ratings, titles = dataset.name, dataset.ratings, dataset.titles()
        if not ratings.is_rated:
            raise InputError(
                f"{name} has no misses, and so no click rates. Give a log with a column of "
                "clicks, or try these users as new ones with --world users."
            )
        threshold, ids = click_threshold(ratings.values, config), ratings.item_ids.tolist()
        counts, n_arms = np.bincount(ratings.items), settings.n_arms
        clicks = np.bincount(ratings.items, ratings.values >= threshold)
        kind = f"rated items of {name}; a click is a rating of {threshold:g} or more"
    size = settings.pool or n_arms
    if size > (n_items := np.count_nonzero(counts)):
        raise InputError(
            f"{name} has {n_items:,} items, too few for "
            f"{'a pool of' if settings.pool else 'N ='} {size:,}."
        )
    items = np.argsort(-counts, kind="stable")[:size]
    description = f"{'drawn for each run from ' * (size > n_arms)}the {size:,} most {kind}"
    pool = clicks[items] / counts[items]
    return ArmSource(description, n_arms, pool, [ids[item] for item in items], titles)
