"""What policies would have earned on a log: IPS and SNIPS for fixed ones, replay for learners."""

import math
from collections.abc import Iterator, Sequence
from reprlib import repr as short_repr

import numpy as np
from msgspec import Struct, structs

from rlsvdpp.bandits.arms import ArmSource
from rlsvdpp.bandits.choosing import Policy
from rlsvdpp.bandits.logs import Log
from rlsvdpp.bandits.loop import Batch, played
from rlsvdpp.bandits.simulation import batches
from rlsvdpp.bandits.summary import student_quantile
from rlsvdpp.bandits.worlds import Rows
from rlsvdpp.config import Config
from rlsvdpp.config.bandit import ONE_ITEM
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.progress import Progress, silent

_RERUNS = 50


class Estimate(Struct, frozen=True):
    """Clicks for each impression, with a 95% interval. A replay that kept no row has none."""

    policy: str
    estimator: str
    value: float | None
    value_low: float
    value_high: float
    effective_rows: float
    warning: str | None = None


def wilson(rate: float, rows: float, z: float = 1.959964) -> tuple[float, float]:
    """Wilson's interval, which unlike the normal one stays right when clicks are few."""
    middle, half = rate * rows + z * z / 2, z * math.sqrt(rows * rate * (1 - rate) + z * z / 4)
    low, high = ((middle + sign * half) / (rows + z * z) for sign in (-1, 1))
    return min(max(low, 0.0), rate), max(min(high, 1.0), rate)


class Evidence:
    """A log whose propensities are checked, as sums by item and as rows to replay."""

    def __init__(self, log: Log, config: Config) -> None:
        if not len(log.items):
            problem = "holds counts" if log.impressions.any() else "has no impressions"
            raise InputError(f"{log.name} {problem}. Give a log, with a row for each impression.")
        if (log.propensities is None) != config.bandit.uniform:
            raise InputError(
                f"{log.name} has propensities. Leave out --uniform, or set "
                "data.columns.propensity=none."
                if config.bandit.uniform
                else f"{log.name} has no column of propensities: each row's chance of showing its "
                "item. Name it with data.columns.propensity, or add --uniform (bandit.uniform) if "
                "every item always had the same chance."
            )
        self.log, self.config, order = log, config, log.order(config.seed)
        items, clicked, self.count = log.items[order], log.clicked[order], len(order)
        weights = np.full(self.count, float(np.count_nonzero(log.impressions)))
        if log.propensities is not None:
            np.divide(1, log.propensities[order], out=weights)
        del order
        # By item: Σ 1/p and Σ 1/p², over all rows and over the clicked ones.
        self.weight, self.square, self.click_weight, self.click_square = (
            np.bincount(items[rows], weights[rows] ** power, len(log.ids))
            for rows in (slice(None), clicked)
            for power in (1, 2)
        )
        self._check_propensities(float(weights.max()))
        # Rejection sampling: afterwards, each item has the same chance in each row.
        kept = log.stream(config.seed, "rejection").random(self.count) * weights.max() < weights
        self.rows, self.expected = Rows(items[kept], clicked[kept]), self.count / weights.max()

    def _check_propensities(self, largest_weight: float) -> None:
        """True propensities make each item's Σ 1/p about the number of rows, or less."""
        log = self.log
        if largest_weight == 1 and np.count_nonzero(log.impressions) > 1:
            raise InputError(
                f"Every propensity in {log.name} is 1. A logger that never explores cannot show "
                "what any other policy needs. Log with Thompson sampling, or with --floor."
            )
        excess = self.weight - 5 * np.sqrt(self.square) - 1.1 * self.count
        if excess[item := int(excess.argmax())] > 0:
            claim = "uniform logging" if log.propensities is None else "its propensities"
            raise InputError(
                f"{log.name} shows item {short_repr(log.ids[item])} "
                f"{self.weight[item] / self.count:,.1f} times as often as {claim} would. The "
                "propensities are wrong, or rows of other items are missing."
            )

    def _require_shown(self, name: str, items: Sequence[str]) -> None:
        shown = {item for item, n in zip(self.log.ids, self.log.impressions, strict=True) if n}
        if missing := [item for item in items if item not in shown]:
            raise InputError(
                f"The policy {name} needs items that {self.log.name} never showed: "
                f"{short_repr(missing)[1:-1]}. A log says nothing of those."
            )

    def fixed(self, name: str) -> Iterator[Estimate]:
        """IPS = Σ w·click / n and SNIPS = Σ w·click / Σ w, where w = π(item) / propensity."""
        ids, n = self.log.ids, self.count
        wanted = ids if name == "random" else [name.removeprefix(ONE_ITEM)]
        self._require_shown(name, wanted)
        share = np.isin(np.array(ids, object), wanted[:1]) | (name == "random")
        weight, earned = (float(s[share].mean()) for s in (self.weight, self.click_weight))
        square, earned_square = (
            float(s[share].sum()) / len(wanted) ** 2 for s in (self.square, self.click_square)
        )
        ips, snips, effective = earned / n, earned / weight, weight**2 / square
        # A few clicks may all have fallen on light rows. Upper limits allow two on heavy ones.
        unseen = max((square / weight) ** 2 - (earned_square / (earned or 1)) ** 2, 0)
        ips_interval = _interval(ips, earned_square - earned * ips, unseen, n, effective)
        spread = earned_square * (1 - 2 * snips) + snips**2 * square
        snips_interval, warning = _interval(snips, spread, unseen, weight, effective), None
        mean, error = weight / n, math.sqrt(max(square - weight**2 / n, 0)) / n
        if abs(mean - 1) > max(3.5 * error, 0.01):
            # What the log could not show may have earned anything.
            low, high = ips_interval[0] / max(mean, 1), min(ips_interval[1] + max(1 - mean, 0), 1)
            ips_interval, snips_interval = ((min(low, v), max(high, v)) for v in (ips, snips))
            warning = (
                f"the log seldom or never showed some items, so its weights average {mean:.2f}, "
                "not 1. IPS is off by that factor, and the intervals are widened"
            )
        yield Estimate(name, "ips", ips, *ips_interval, effective, warning)
        yield Estimate(name, "snips", snips, *snips_interval, effective, warning)

    def replayed(
        self, policy: Policy, progress: Progress = silent, jobs: int | None = None
    ) -> Estimate:
        log, config, label = self.log, self.config, f"Replaying {policy.name}"
        self._require_shown(policy.name, log.ids)
        keys = log.stream(config.seed, "replay").integers(2**64, size=(1, 2), dtype=np.uint64)
        marks = np.array([len(self.rows.items) + 1])
        batch = Batch(policy, policy.rules(config.bandit), self.rows, len(log.ids), keys, marks)
        [batch] = played([batch], label, int(self.expected), progress, 1)
        kept, warning = batch.done, None
        if kept < self.expected / 2 - 10:
            warning = (
                f"it stopped after {kept:,} of about {self.expected:,.0f} rows, since it needs "
                f"item {short_repr(log.ids[batch.runs['last'][0]])}, which the log stops showing"
            )
        if not kept:
            return Estimate(policy.name, "replay", None, 0.0, 1.0, 0, warning)
        # A learner's rounds are not independent. Runs on the log's own click rates give its spread.
        source = ArmSource("", len(log.ids), self.click_weight / self.weight)
        settings = structs.replace(config.bandit, T=kept, drift=0.0, lifetime=None)
        reruns = batches(config.seed, settings, source, [policy], _RERUNS)
        done = played(reruns, label, kept * _RERUNS, progress, jobs)
        rates = np.concatenate([rerun.world.coins["accepted"].sum(1) for rerun in done]) / kept
        rows = rates.mean() * (1 - rates.mean()) / rates.var(ddof=1) if np.ptp(rates) else kept
        value = int(batch.runs["clicks"][0]) / kept
        low, high = wilson(value, float(rows), student_quantile(_RERUNS - 1))
        return Estimate(policy.name, "replay", value, low, high, kept, warning)


def _interval(
    value: float, squares: float, unseen: float, total: float, effective_rows: float
) -> tuple[float, float]:
    """Wilson's, for as many plain rows as would give the variance squares / total²."""
    if not (0 < value < 1 and squares > 0):
        low, high = wilson(min(value, 1), effective_rows)
        return low, max(high, value)
    scale = value * (1 - value) * total**2
    return wilson(value, scale / squares)[0], wilson(value, scale / (squares + 2 * unseen))[1]
