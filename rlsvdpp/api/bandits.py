"""The bandit commands, from a config to a report. A DataFrame may stand in for `data.source`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from rlsvdpp.api.session import Session
from rlsvdpp.bandits.arms import arm_source
from rlsvdpp.bandits.choosing import Policy
from rlsvdpp.bandits.plugins import find_policy
from rlsvdpp.bandits.simulation import Simulation, simulate
from rlsvdpp.config import Config, with_overrides
from rlsvdpp.config.bandit import BanditConfig
from rlsvdpp.config.data import DEMO
from rlsvdpp.report.bandit_tables import bandit_report, rows_of, user_table, write_trace
from rlsvdpp.report.output import Report, Row, csv_lines
from rlsvdpp.report.wording import listing, setting
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import write_text
from rlsvdpp.runtime.machine import limited_blas
from rlsvdpp.runtime.progress import notes

MAX_VARIANTS = 10_000
_USUAL_POLICIES = ("ucb1", "thompson", "random")
_ONLY_FOR_ARMS = {"N", "runs", "probs", "batch", "delay", "drift", "lifetime", "trace"}
_FOR_POLICIES = {"exploration", "noise", "epsilon", "discount", "window"}


def simulate_bandits(config: Config, session: Session, frame: Any = None) -> Report:
    settings, used = config.bandit, _used_keys(config, session)
    changed = {key for key in settings.__struct_fields__ if _is_set(settings, key)}
    if idle := sorted(changed & _ONLY_FOR_ARMS - used):
        raise InputError(f"The new-user world has no use for bandit.{idle[0]}. Leave it out.")
    for key in sorted(changed & {*_FOR_POLICIES, "rates"} - used):
        notes.info("bandit.%s has no effect on these policies and arms.", key)
    if session.plugins and not settings.policy:
        notes.info("A plug-in's policy runs only when --policy names it.")
    report, curves, simulation = _simulated(config, session, frame, {})
    if settings.curves:
        report = replace(report, details={**report.details, "curves": curves})
    if (folder := session.record("bandit-sim", config, report)) is None:
        return report
    if settings.curves:
        write_text(folder / "curves.csv", "".join(csv_lines(curves)))
        notes.info("Curves: %s", folder / "curves.csv")
    if simulation and settings.trace:
        write_trace(simulation, folder / "trace.csv", session.progress)
    if session.plot:
        from rlsvdpp.report.bandit_figures import draw_rewards, draw_simulation

        if simulation:
            draw_simulation(simulation, folder)
        else:
            draw_rewards(curves, report.tables[0].title, folder)
    return report


def sweep_bandits(config: Config, session: Session, frame: Any = None) -> Report:
    """A simulation for each combination of the grid's values, all on the same seed."""
    grid = dict(config.grid)
    if not grid or math.prod(map(len, grid.values())) > MAX_VARIANTS:
        raise InputError(f"A sweep needs a grid of 1 to {MAX_VARIANTS:,} combinations.")
    combinations = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    variants = [with_overrides(config, each) for each in combinations]
    used = set().union(*(_used_keys(each, session) for each in variants)) - {"trace"}
    if idle := [key for key in grid if key.removeprefix("bandit.") not in {"seed", *used}]:
        raise InputError(f"The grid varies {idle[0]}, which has no effect on these simulations.")
    rows: list[Row] = []
    cells: list[list[str]] = []
    worlds: dict[Any, Any] = {}
    for done, (given, variant) in enumerate(zip(combinations, variants, strict=True), 1):
        report = _simulated(variant, session, frame, worlds)[0]
        rows += [{**given, **row} for row in report.results]
        values = [f"{v:g}" if isinstance(v, float) else setting(v) or "-" for v in given.values()]
        cells += [[*values, *line] for line in report.tables[-1].rows]
        session.progress("Sweeping", done, len(variants))
    table, names = report.tables[-1], [key.removeprefix("bandit.") for key in grid]
    remarks = list(table.notes)
    if config.bandit.world == "users":
        cells = [[*c, f"{r['validation_reward']:.2f}"] for c, r in zip(cells, rows, strict=True)]
        table = replace(table, headings=[*table.headings, "Validation"])
        remarks.append("Choose by the reward on validation users; the others are of test users.")
    title, headings = f"A sweep over {listing(names)}", [*names, *table.headings]
    table = replace(table, title=title, headings=headings, rows=cells, notes=remarks)
    report = Report(rows, [replace(table, text_columns=len(grid) + 1)], {"grid": list(grid)})
    if (folder := session.record("sweep", config, report)) and session.plot:
        from rlsvdpp.report.bandit_figures import draw_sweep

        keys = [key for key in grid if key != "bandit.policy"]
        draw_sweep(rows, keys or list(grid), folder)
    return report


def replay_log(config: Config, session: Session, frame: Any = None) -> Report:
    from rlsvdpp.bandits.logs import read_log
    from rlsvdpp.bandits.replay import ONE_ITEM, Evidence
    from rlsvdpp.report.bandit_logs import logged_estimate, replay_report

    names = config.bandit.policy or ("random", "thompson", "ucb1")
    found = [n if n.startswith(ONE_ITEM) else find_policy(n, session.plugins) for n in names]
    policies = {each if isinstance(each, str) else each.name: each for each in found}
    log = read_log(_source(config, frame), config, session.progress, timed=True, weighed=True)
    evidence, estimates = Evidence(log, config), []
    for name, policy in policies.items():
        if isinstance(policy, str) or name == "random":
            estimates += list(evidence.fixed(name))
        else:
            estimates.append(evidence.replayed(policy, session.progress, session.jobs))
    report = replay_report(log, estimates, evidence.expected)
    if (folder := session.record("bandit-replay", config, report)) and session.plot:
        from rlsvdpp.report.bandit_figures import draw_estimates

        draw_estimates([logged_estimate(log), *estimates], report.tables[0].title, folder)
    return report


def next_items(config: Config, session: Session, frame: Any = None) -> Report:
    from rlsvdpp.bandits.allocation import allocate, needs_order
    from rlsvdpp.bandits.logs import read_log
    from rlsvdpp.report.bandit_logs import next_report

    policy, *others = _policies(config.bandit.policy or ["thompson"], session)
    if others:
        raise InputError("Items are chosen by one policy. Name it with --policy.")
    log = read_log(_source(config, frame), config, session.progress, timed=needs_order(policy))
    report = next_report(allocate(log, policy, config))
    session.record("bandit-next", config, report)
    return report


def _source(config: Config, frame: Any) -> Any:
    return Path(config.data.source) if frame is None else frame


def _policies(names: Sequence[str], session: Session) -> list[Policy]:
    found = (find_policy(name, session.plugins) for name in names)
    return list({policy.name: policy for policy in found}.values())


def _user_policies(config: Config, session: Session) -> dict[str, Any]:
    from rlsvdpp.bandits.new_users import find_user_policy
    from rlsvdpp.bandits.user_policies import USER_POLICIES

    names = config.bandit.policy or USER_POLICIES
    return dict(find_user_policy(name, session.plugins) for name in names)


def _is_set(settings: BanditConfig, key: str) -> bool:
    return getattr(settings, key) != getattr(BanditConfig(), key)


def _used_keys(config: Config, session: Session) -> set[str]:
    """The keys of the `bandit` section that can change a simulation."""
    settings, of_data = config.bandit, {"threshold", "pool"}
    if settings.world == "users":
        tuned = any(policy.explorations for policy in _user_policies(config, session).values())
        return {"T", "policy", *of_data, *("exploration", "noise") * tuned}
    policies = _policies(settings.policy or _USUAL_POLICIES, session)
    of_arms = set() if settings.probs else {"rates"} if config.data.source == DEMO else of_data
    return {"T", "policy", *_ONLY_FOR_ARMS, *of_arms, *(k for each in policies for k in each.keys)}


def _simulated(
    config: Config, session: Session, frame: Any, worlds: dict[Any, Any]
) -> tuple[Report, list[Row], Simulation | None]:
    """The report and the curves. `worlds` keeps the last world, which a sweep may need again."""
    settings, progress = config.bandit, session.progress
    key = config.seed, settings.threshold, settings.pool, settings.N, settings.probs, settings.rates
    if key not in worlds:
        worlds.clear()
        worlds[key] = _world(config, session, frame)
    if settings.world == "arms":
        policies = _policies(settings.policy or _USUAL_POLICIES, session)
        simulation = simulate(config, worlds[key], policies, progress, session.jobs)
        return bandit_report(simulation), rows_of(simulation.curves), simulation

    from rlsvdpp.bandits.new_users import compare

    name, world = worlds[key]
    with limited_blas(1):  # Threads share out the users instead.
        results, curves = compare(world, settings, _user_policies(config, session), session.jobs)
    title = f"{len(world.test):,} new users of {name}, {settings.rounds} picks each"
    counts = {part: len(getattr(world, part)) for part in ("train", "validation", "test")}
    details = {
        "data": {"name": name},
        "T": settings.rounds,
        "seed": config.seed,
        "users": counts,
        "threshold": world.threshold,
    }
    return Report(rows_of(results), [user_table(results, title)], details), rows_of(curves), None


def _world(config: Config, session: Session, frame: Any) -> Any:
    """An ArmSource, or a name and a Population."""
    if config.bandit.world == "arms":
        return arm_source(config, session.data_dir, session.progress, frame)

    from rlsvdpp.bandits.population import Population
    from rlsvdpp.datasets.sources import load_ratings

    dataset = load_ratings(config.data, session.data_dir, session.progress, frame)
    return dataset.name, Population(dataset.ratings, config, session.progress)
