"""Running the sampler, and averaging its draws into the stored model."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from operator import call

import numpy as np

from rlsvdpp.config.bayes import BayesConfig
from rlsvdpp.datasets.ratings import Ratings
from rlsvdpp.models.bayes.model import BayesModel
from rlsvdpp.models.bayes.sampler import Sampler
from rlsvdpp.models.bayes.vectors import LANE
from rlsvdpp.runtime.arrays import Array

WINDOWS = 8
BURN_IN = 0.15
_FACTOR_BYTES = 100e6


def _width(n_ratings: int, n_users: int, n_items: int, config: BayesConfig) -> int:
    return -(-(config.n_factors + 2) // LANE) * LANE


def _window_count(n_vectors: int, width: int) -> int:
    return int(np.clip(_FACTOR_BYTES // (4 * width * n_vectors) - 1, 1, WINDOWS))


def memory_needed(n_ratings: int, n_users: int, n_items: int, config: BayesConfig) -> float:
    """The bytes that a fit takes at its peak, beyond the ratings themselves."""
    width = _width(n_ratings, n_users, n_items, config)
    copies = 10 + 2 * _window_count(n_users + n_items, width)
    return 200.0 * n_ratings + 4.0 * width * copies * (n_users + n_items)


class _Averages:
    def __init__(self, sampler: Sampler, n_draws: int) -> None:
        self.sampler = sampler
        self.sides = {"user": sampler.users, "item": sampler.items}
        width = len(sampler.users.mean)
        count = _window_count(len(sampler.users.side) + len(sampler.items.side), width)
        self.windows = np.arange(n_draws) * min(count, -(-n_draws // 8)) // n_draws
        self.lengths = np.bincount(self.windows)
        self.factors = {
            name: np.zeros((len(self.lengths), len(side.side) + 1, width), np.float32)
            for name, side in self.sides.items()
        }
        self.sums: dict[str, Array] = {}

    def _add(self, name: str, value: Array) -> None:
        if name in self.sums:
            self.sums[name] += value
        else:
            self.sums[name] = np.array(value, np.float32)

    def add(self, draw: int) -> None:
        sampler = self.sampler
        for (name, side), scales in zip(self.sides.items(), sampler.noise.scales, strict=True):
            self.factors[name][self.windows[draw], :-1] += side.vectors
            self.factors[name][self.windows[draw], -1] += side.mean
            self._add(f"{name}_variances", np.square(side.vectors))
            self._add(f"{name}_prior", 1 / side.precision + 1 / side.implicit_precision)
            self._add(f"{name}_noise", 1 / scales / np.sqrt(sampler.noise.precision))
        if sampler.ordered:
            self._add("cuts", sampler.ordered.edges[:, 1:-1])
        if sampler.drift:
            self._add("moods", sampler.drift.moods())
            self._add("mood_sizes", np.abs(sampler.drift.sizes))
            for name, group in zip(("day", "season"), sampler.calendar, strict=True):
                self._add(f"{name}_effects", group.effects)

    def arrays(self) -> dict[str, Array]:
        sampler = self.sampler
        arrays = {name: total / len(self.windows) for name, total in self.sums.items()}
        for name, sums in self.factors.items():
            sums /= self.lengths[:, None, None]
            arrays[f"{name}_factors"] = np.ascontiguousarray(sums.transpose(1, 0, 2))
            shares = (self.lengths / len(self.windows)).astype(np.float32)
            squares = np.einsum("w,wnk,wnk->nk", shares, sums[:, :-1], sums[:, :-1])
            variances = np.maximum(arrays[f"{name}_variances"] - squares, 0)
            arrays[f"{name}_variances"] = np.vstack([variances, arrays.pop(f"{name}_prior")])
        for name in {"user_noise", "item_noise", "cuts"} & arrays.keys():
            arrays[name] = np.concatenate([arrays[name], arrays[name].mean(0, keepdims=True)])
        arrays["scale"] = np.array([sampler.centre, sampler.unit])
        if sampler.ordered:
            arrays["levels"] = sampler.level_values
        if sampler.moments:
            arrays |= {f"moment_{name}": value for name, value in vars(sampler.moments).items()}
            arrays["day_keys"], arrays["season_keys"] = (g.keys for g in sampler.calendar)
        return arrays


def fit_bayes(
    train: Ratings,
    config: BayesConfig,
    seed: int,
    threads: int,
    on_step: Callable[[int, int], None],
) -> BayesModel:
    """The posterior's summary. It depends on the seed, and not on the number of threads."""
    sampler = Sampler(train, _width(len(train), train.n_users, train.n_items, config), seed)
    burn_in = max(round(BURN_IN * config.n_sweeps), 1)
    averages = _Averages(sampler, config.n_sweeps - burn_in)
    with ThreadPoolExecutor(threads) as pool:

        def run_all(tasks: Iterable[Callable[[], None]]) -> None:
            list(pool.map(call, tasks) if threads > 1 else map(call, tasks))

        for sweep in range(config.n_sweeps):
            sampler.sweep(run_all)
            if sweep >= burn_in:
                averages.add(sweep - burn_in)
            on_step(sweep + 1, config.n_sweeps)
    return BayesModel(averages.arrays())
