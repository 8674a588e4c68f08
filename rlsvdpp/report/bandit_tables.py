"""The tables and CSV files of simulations."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from rlsvdpp.bandits.simulation import ArmResult, Simulation
from rlsvdpp.config.bandit import BanditConfig
from rlsvdpp.report.output import Report, Row, Table
from rlsvdpp.report.text import csv_field
from rlsvdpp.report.wording import listing, setting
from rlsvdpp.runtime.files import atomic_write
from rlsvdpp.runtime.progress import Progress, notes

if TYPE_CHECKING:
    from rlsvdpp.bandits.new_users import UserResult
    from rlsvdpp.bandits.population import Population

MAX_ARMS_SHOWN = 30


def rows_of(records: Iterable[Struct]) -> list[Row]:
    return [structs.asdict(record) for record in records]


def shown_arms(simulation: Simulation) -> list[ArmResult]:
    """The first policy's first run; of many arms, those offered most."""
    arms = simulation.first_run[: simulation.source.n_arms]
    if len(arms) > MAX_ARMS_SHOWN:
        return sorted(arms, key=lambda arm: -arm.offered)[:MAX_ARMS_SHOWN]
    return arms


def arm_label(item: str, title: str | None = None) -> str:
    label = f"{item} {title or ''}".strip()
    return label if len(label) <= 30 else label[:29] + "…"


def shown(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def span(low: float | None, high: float | None, form: str) -> str:
    return "-" if low is None or high is None else f"{low:{form}} to {high:{form}}"


def conditions(settings: BanditConfig) -> list[str]:
    """How the world differs from the plain one."""
    keys = [key for key in ("batch", "delay", "drift", "lifetime") if key in settings.changed()]
    return [f"{key} {getattr(settings, key):,.10g}" for key in keys]


def bandit_report(simulation: Simulation) -> Report:
    settings = simulation.config.bandit
    details = {
        "T": settings.rounds,
        "N": simulation.source.n_arms,
        "runs": settings.n_runs,
        "seed": simulation.config.seed,
        "arms": simulation.source.description,
        "lai_robbins_slope": simulation.lai_robbins_slope,
        "first_run": rows_of(simulation.first_run),
    }
    tables = [_run_table(simulation), _policy_table(simulation)]
    return Report(rows_of(simulation.results), tables, details)


def _run_table(simulation: Simulation) -> Table:
    settings, size = simulation.config.bandit, simulation.source.n_arms
    arms = shown_arms(simulation)
    accepted = sum(arm.accepted for arm in simulation.first_run[:size])
    remarks = [
        f"Total accepted: {accepted:,} of {settings.rounds:,}.",
        f"Arms: {simulation.source.description}.",
    ]
    if settings.drift or settings.lifetime:
        remarks.append("Arms changed: probabilities are the last ones; offers are over all rounds.")
    if len(arms) < size:
        remarks.append(f"These {len(arms)} were offered most; --format json has every arm.")
    cells = [
        [
            arm_label(arm.arm, arm.title),
            *(shown(value, ".3f") for value in (arm.probability, arm.estimate, arm.bonus)),
            f"{arm.offered:,}",
        ]
        for arm in arms
    ]
    kind = "Item" if simulation.source.ids else "Dish"
    headings = [kind, "True probability", "Estimate", "Bonus", "Offered"]
    title = f"One run of {arms[0].policy} (T = {settings.rounds:,}, N = {size:,})"
    return Table(title, headings, cells, notes=remarks)


def _policy_table(simulation: Simulation) -> Table:
    settings = simulation.config.bandit
    cells = [
        [
            result.policy,
            f"{result.regret:,.1f}",
            span(result.regret_low, result.regret_high, ",.1f"),
            f"{result.reward:,.1f}",
            f"{result.best_arm_rate:.1%}",
        ]
        for result in simulation.results
    ]
    runs = settings.n_runs
    title = f"Mean of {runs:,} runs" if runs > 1 else "That run, for each policy"
    return Table(
        ", ".join([title, *conditions(settings)]),
        ["Policy", "Regret", "95% interval", "Reward", "Best arm chosen"],
        cells,
        notes=["Regret is the expected reward lost by not always offering the best arm."],
    )


def user_report(world: "Population", picks: int, results: Sequence["UserResult"]) -> Report:
    cells = [
        [
            result.policy,
            f"{result.reward:.2f} ± {result.reward_high - result.reward:.2f}",
            _gain(result.gain, result.gain_high) if result.policy != "popular" else "-",
            _gain(result.exploring, result.exploring_high),
            *(shown(value, "g") for value in (result.exploration, result.noise)),
        ]
        for result in results
    ]
    remarks = [
        "Reward is the mean number of picks that a user liked; ± gives 95% intervals over users.",
        "From exploring: the gain over the same model when it always shows its best guess.",
        "α and the noise are as set, or else the best on validation users.",
    ]
    headings = ["Policy", "Reward", "Over popular", "From exploring", "α", "Noise"]
    title = f"{len(world.test):,} new users of {world.name}, {picks} picks each"
    details = {
        "data": {"name": world.name},
        "T": picks,
        "seed": world.seed,
        "users": {part: len(getattr(world, part)) for part in ("train", "validation", "test")},
        "threshold": world.threshold,
    }
    return Report(rows_of(results), [Table(title, headings, cells, notes=remarks)], details)


def _gain(mean: float | None, high: float | None) -> str:
    return "-" if mean is None or high is None else f"{mean:+.2f} ± {high - mean:.2f}"


def sweep_report(parts: Sequence[tuple[Row, Sequence[Row], Table]]) -> Report:
    """From each simulation's values of the grid, its results, and their table."""
    rows: list[Row] = []
    cells: list[list[str]] = []
    for given, results, table in parts:
        rows += [{**given, **row} for row in results]
        values = [f"{v:g}" if isinstance(v, float) else setting(v) or "-" for v in given.values()]
        cells += [[*values, *line] for line in table.rows]
    names = [key.removeprefix("bandit.") for key in given]
    headings, remarks = [*names, *table.headings], [*table.notes]
    if "validation_reward" in rows[0]:
        cells = [[*c, f"{r['validation_reward']:.2f}"] for c, r in zip(cells, rows, strict=True)]
        headings.append("Validation")
        remarks.append("Choose by the reward on validation users; the others are of test users.")
    table = Table(f"A sweep over {listing(names)}", headings, cells, len(names) + 1, remarks)
    return Report(rows, [table], {"grid": list(given)})


def write_trace(simulation: Simulation, path: Path, progress: Progress) -> None:
    names = [csv_field(arm.arm) for arm in simulation.first_run[: simulation.source.n_arms]]
    with atomic_write(path) as stream:
        stream.write(b"policy,round,arm,estimate,bonus,reward,regret\n")
        for policy, first, steps in simulation.trace(progress):
            lines = [
                f"{policy},{t},{names[arm]},{estimate},{'' if math.isnan(bonus) else bonus},"
                f"{reward},{regret}\n"
                for t, (arm, estimate, bonus, reward, regret) in enumerate(steps.tolist(), first)
            ]
            stream.write("".join(lines).encode())
    notes.info("Trace: %s", path)
