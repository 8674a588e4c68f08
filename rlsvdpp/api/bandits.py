"""The bandit commands, from a config to a report."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from rlsvdpp.api.session import Session
from rlsvdpp.bandits.arms import arm_source
from rlsvdpp.bandits.choosing import Policy
from rlsvdpp.bandits.plugins import find_policy
from rlsvdpp.bandits.simulation import Simulation, simulate
from rlsvdpp.config import Config, with_overrides
from rlsvdpp.config.bandit import ONE_ITEM, BanditConfig
from rlsvdpp.config.data import DEMO
from rlsvdpp.report import bandit_tables as tables
from rlsvdpp.report.output import Report, Row, csv_lines
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import write_text
from rlsvdpp.runtime.machine import limited_blas
from rlsvdpp.runtime.progress import notes

MAX_VARIANTS = 10_000
_ONLY_FOR_ARMS = {"N", "runs", "probs", "batch", "delay", "drift", "lifetime", "trace"}
_OF_THE_WORLD = ("N", "probs", "rates", "threshold", "pool")
_FOR_POLICIES = {"exploration", "noise", "epsilon", "discount", "window"}


def simulate_bandits(config: Config, session: Session) -> Report:
    settings, simulator = config.bandit, _Simulator(session)
    for key in sorted(settings.changed() & {*_FOR_POLICIES, "rates"} - simulator.keys(config)):
        notes.info("bandit.%s has no effect on these policies and arms.", key)
    if session.plugins and not settings.policy:
        notes.info("A plug-in's policy runs only when --policy names it.")
    report, curves, simulation = simulator.run(config)
    if settings.curves:
        report = replace(report, details={**report.details, "curves": curves})
    if (folder := session.record("bandit-sim", config, report)) is None:
        return report
    if settings.curves:
        write_text(folder / "curves.csv", "".join(csv_lines(curves)))
        notes.info("Curves: %s", folder / "curves.csv")
    if simulation and settings.trace:
        tables.write_trace(simulation, folder / "trace.csv", session.progress)
    if session.plot:
        from rlsvdpp.report.bandit_figures import draw_rewards, draw_simulation

        if simulation:
            draw_simulation(simulation, folder)
        else:
            draw_rewards(curves, report.tables[0].title, folder)
    return report


def sweep_bandits(config: Config, session: Session) -> Report:
    """A simulation for each combination of the grid's values, all on the same seed."""
    grid, simulator = dict(config.grid), _Simulator(session)
    if math.prod(map(len, grid.values())) > MAX_VARIANTS:
        raise InputError(f"A sweep's grid may have up to {MAX_VARIANTS:,} combinations.")
    combinations = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    variants = [with_overrides(config, each) for each in combinations]
    used = {"seed"}.union(*map(simulator.keys, variants)) - {"trace"}
    if idle := [key for key in grid if key.removeprefix("bandit.") not in used]:
        raise InputError(f"The grid varies {idle[0]}, which has no effect on these simulations.")
    parts = []
    for given, variant in zip(combinations, variants, strict=True):
        part = simulator.run(variant)[0]
        parts.append((given, part.results, part.tables[-1]))
        session.progress("Sweeping", len(parts), len(variants))
    report = tables.sweep_report(parts)
    if (folder := session.record("sweep", config, report)) and session.plot:
        from rlsvdpp.report.bandit_figures import draw_sweep

        keys = [key for key in grid if key != "bandit.policy"]
        draw_sweep(report.results, keys or list(grid), folder)
    return report


def replay_log(config: Config, session: Session) -> Report:
    from rlsvdpp.bandits.logs import read_log
    from rlsvdpp.bandits.replay import Evidence
    from rlsvdpp.report.bandit_logs import replay_report

    names = config.bandit.policy or ("random", "thompson", "ucb1")
    found = [n if n.startswith(ONE_ITEM) else find_policy(n, session.plugins) for n in names]
    policies = {each if isinstance(each, str) else each.name: each for each in found}
    log = read_log(_source(config, session), config, session.progress, timed=True, weighed=True)
    evidence, estimates = Evidence(log, config), []
    for name, policy in policies.items():
        if isinstance(policy, str) or name == "random":
            estimates += list(evidence.fixed(name))
        else:
            estimates.append(evidence.replayed(policy, session.progress, session.jobs))
    report = replay_report(log, estimates, evidence.expected)
    session.record("bandit-replay", config, report)
    return report


def next_items(config: Config, session: Session) -> Report:
    from rlsvdpp.bandits.allocation import allocate, needs_order
    from rlsvdpp.bandits.logs import read_log
    from rlsvdpp.report.bandit_logs import next_report

    name, *others = config.bandit.policy or ["thompson"]
    if others:
        raise InputError("Items are chosen by one policy. Name it with --policy.")
    policy = find_policy(name, session.plugins)
    log = read_log(_source(config, session), config, session.progress, timed=needs_order(policy))
    report = next_report(log, policy.name, *allocate(log, policy, config))
    session.record("bandit-next", config, report)
    return report


def _source(config: Config, session: Session) -> Any:
    frame = session.frame(config.data.source)
    return Path(config.data.source) if frame is None else frame


class _Simulator:
    """It keeps its policies and its last world, so a sweep compiles and reads them only once."""

    def __init__(self, session: Session) -> None:
        self.session, self._find = session, cache(partial(find_policy, plugins=session.plugins))
        self._last: tuple[Any, Any] = None, None

    def keys(self, config: Config) -> set[str]:
        """Those of the `bandit` section that can change the simulation."""
        settings, of_data = config.bandit, {"threshold", "pool"}
        if settings.world == "users":
            if idle := sorted(settings.changed() & _ONLY_FOR_ARMS):
                raise InputError(f"New users have no use for bandit.{idle[0]}. Leave it out.")
            tuned = any(policy.explorations for policy in self._user_policies(settings).values())
            return {"T", "policy", *of_data, *("exploration", "noise") * tuned}
        of_arms = set() if settings.probs else {"rates"} if config.data.source == DEMO else of_data
        of_policies = (key for policy in self._policies(settings) for key in policy.keys)
        return {"T", "policy", *_ONLY_FOR_ARMS, *of_arms, *of_policies}

    def run(self, config: Config) -> tuple[Report, Sequence[Row], Simulation | None]:
        """The report and the curves."""
        settings, session = config.bandit, self.session
        key = config.seed, [getattr(settings, each) for each in _OF_THE_WORLD]
        if key != self._last[0]:
            self._last = key, self._world(config)
        world = self._last[1]
        if settings.world == "arms":
            done = simulate(config, world, self._policies(settings), session.progress, session.jobs)
            return tables.bandit_report(done), tables.rows_of(done.curves), done

        from rlsvdpp.bandits.new_users import compare

        with limited_blas(1):  # Threads share out the users instead.
            results, curves = compare(world, settings, self._user_policies(settings), session.jobs)
        return tables.user_report(world, settings.rounds, results), tables.rows_of(curves), None

    def _world(self, config: Config) -> Any:
        session, frame = self.session, self.session.frame(config.data.source)
        if config.bandit.world == "arms":
            return arm_source(config, session.data_dir, session.progress, frame)

        from rlsvdpp.bandits.population import Population
        from rlsvdpp.datasets.sources import load_ratings

        dataset = load_ratings(config.data, session.data_dir, session.progress, frame)
        return Population(dataset.ratings, config, session.progress, dataset.name)

    def _policies(self, settings: BanditConfig) -> list[Policy]:
        found = map(self._find, settings.policy or ("ucb1", "thompson", "random"))
        return list({policy.name: policy for policy in found}.values())

    def _user_policies(self, settings: BanditConfig) -> dict[str, Any]:
        from rlsvdpp.bandits.user_policies import USER_POLICIES, find_user_policy

        names = settings.policy or USER_POLICIES
        return dict(find_user_policy(name, self.session.plugins) for name in names)
