"""A bandit simulation's tables and CSV files."""

import math
from pathlib import Path

from rlsvdpp.bandits.simulation import Rows, Simulation
from rlsvdpp.report.output import Report, Table, csv_lines
from rlsvdpp.report.text import csv_field
from rlsvdpp.runtime.files import atomic_write, write_text
from rlsvdpp.runtime.progress import Progress, notes

MAX_ARMS_SHOWN = 30


def shown_arms(simulation: Simulation) -> Rows:
    """The first policy's first run; of many arms, those offered most."""
    rows = simulation.first_run[: simulation.source.n_arms]
    if len(rows) > MAX_ARMS_SHOWN:
        return sorted(rows, key=lambda row: -row["offered"])[:MAX_ARMS_SHOWN]
    return rows


def arm_label(row: dict[str, str]) -> str:
    label = f"{row['arm']} {row['title'] or ''}".strip()
    return label if len(label) <= 30 else label[:29] + "…"


def bandit_report(simulation: Simulation) -> Report:
    settings = simulation.config.bandit
    details = {
        "T": settings.T,
        "N": settings.n_arms,
        "runs": settings.n_runs,
        "seed": simulation.config.seed,
        "arms": simulation.source.description,
        "lai_robbins_slope": simulation.lai_robbins_slope,
        "first_run": simulation.first_run,
    }
    return Report(simulation.results, [_run_table(simulation), _policy_table(simulation)], details)


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _run_table(simulation: Simulation) -> Table:
    settings, rows = simulation.config.bandit, shown_arms(simulation)
    accepted = sum(row["accepted"] for row in simulation.first_run[: settings.n_arms])
    remarks = [
        f"Total accepted: {accepted:,} of {settings.T:,}.",
        f"Arms: {simulation.source.description}.",
    ]
    if len(rows) < settings.n_arms:
        remarks.append(f"These {len(rows)} were offered most; --format json has every arm.")
    cells = [
        [
            arm_label(row),
            *(_share(row[key]) for key in ("probability", "estimate", "bonus")),
            f"{row['offered']:,}",
        ]
        for row in rows
    ]
    kind = "Item" if simulation.source.ids else "Dish"
    headings = [kind, "True probability", "Estimate", "Bonus", "Offered"]
    title = f"One run of {rows[0]['policy']} (T = {settings.T:,}, N = {settings.n_arms:,})"
    return Table(title, headings, cells, notes=remarks)


def _policy_table(simulation: Simulation) -> Table:
    runs = simulation.config.bandit.n_runs
    cells = [
        [
            row["policy"],
            f"{row['regret']:,.1f}",
            f"{row['regret_low']:,.1f} to {row['regret_high']:,.1f}" if runs > 1 else "-",
            f"{row['reward']:,.1f}",
            f"{row['best_arm_rate']:.1%}",
        ]
        for row in simulation.results
    ]
    return Table(
        f"Mean of {runs:,} runs" if runs > 1 else "That run, for each policy",
        ["Policy", "Regret", "95% interval", "Reward", "Best arm chosen"],
        cells,
        notes=["Regret is the expected reward lost by not always offering the best arm."],
    )


def write_curves(simulation: Simulation, path: Path) -> None:
    write_text(path, "".join(csv_lines(simulation.curves)))
    notes.info("Regret curves: %s", path)


def write_trace(simulation: Simulation, path: Path, progress: Progress) -> None:
    names = [csv_field(name) for name in simulation.arm_names]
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
