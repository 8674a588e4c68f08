"""The bandit-sim command."""

from typing import Annotated

from typer import Option

from rlsvdpp.cli import options
from rlsvdpp.cli.terminal import progress_display
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.progress import notes

_POLICIES = "ucb1, ucb-tutorial, ucb-tuned, kl-ucb, thompson, epsilon-greedy or random"


def bandit_sim(
    rounds: Annotated[int | None, Option("--T", "-T", help="Rounds (customers) in a run.")] = None,
    arms: Annotated[int | None, Option("--N", "-N", help="Arms (dishes or items).")] = None,
    policy: Annotated[
        list[str] | None, Option("--policy", metavar="NAME", help=f"{_POLICIES}. Repeatable.")
    ] = None,
    runs: Annotated[int | None, Option("--runs", help="Seeded runs to average over.")] = None,
    probs: Annotated[
        str | None, Option("--probs", metavar="P,P,…", help="The arms' true probabilities.")
    ] = None,
    exploration: Annotated[
        float | None, Option("--exploration", help="c in UCB1's bonus, sqrt(c ln t / n).")
    ] = None,
    epsilon: Annotated[
        float | None, Option("--epsilon", help="How often epsilon-greedy explores.")
    ] = None,
    data: options.DataOption = None,
    threshold: Annotated[
        float | None, Option("--threshold", help="With --data: the lowest rating that is a click.")
    ] = None,
    pool: Annotated[
        int | None, Option("--pool", help="With --data: draw from this many most rated items.")
    ] = None,
    curves: Annotated[
        bool, Option("--curves", help="Write the regret curves as CSV into the run's folder.")
    ] = False,
    trace: Annotated[
        bool, Option("--trace", help="Write the first run's rounds as CSV into the run's folder.")
    ] = False,
    plot: options.PlotOption = False,
    config_name: options.ConfigOption = None,
    assignments: options.SetOption = None,
    seed: options.SeedOption = None,
    output_format: options.FormatOption = options.Format.table,
    jobs: options.JobsOption = None,
    data_dir: options.DataDirOption = options.DATA_DIR,
    work_dir: options.WorkDirOption = options.WORK_DIR,
) -> None:
    """Simulate UCB and other bandit policies, and compare their regret.

    \b
    Example:
      rlsvdpp bandit-sim --T 1000 --N 10
      rlsvdpp bandit-sim --probs 0.3,0.5,0.6 --policy ucb1 --policy kl-ucb --plot
      rlsvdpp bandit-sim --config bandit-ml1m.yaml
    """
    if probs is not None and (data, threshold, pool) != (None, None, None):
        raise InputError("--probs gives the arms, so leave out --data, --threshold and --pool.")
    given = {
        "bandit.T": rounds,
        "bandit.N": arms,
        "bandit.policy": ",".join(policy) if policy else None,
        "bandit.runs": runs,
        "bandit.probs": probs,
        "bandit.exploration": exploration,
        "bandit.epsilon": epsilon,
        "bandit.threshold": threshold,
        "bandit.pool": pool,
        "bandit.curves": curves or None,
        "bandit.trace": trace or None,
        "data.source": data,
        "seed": seed,
    }
    # An option that chooses the arms wins over the config's way of choosing them.
    cleared = ["bandit.N="] if probs is not None else ["bandit.probs="] if data else []
    config = options.build_config(config_name, cleared + (assignments or []), given)
    if epsilon is not None and "epsilon-greedy" not in config.bandit.policy:
        notes.info("--epsilon has no effect without --policy epsilon-greedy.")

    from rlsvdpp.bandits.simulation import simulate
    from rlsvdpp.report.bandit_tables import bandit_report, write_curves, write_trace
    from rlsvdpp.report.output import print_report
    from rlsvdpp.runner.runs import record_run

    with progress_display() as progress:
        simulation = simulate(config, data_dir, progress, jobs)
    report = bandit_report(simulation)
    folder = record_run(
        work_dir, "bandit-sim", "run", config, {"results": report.results, **report.details}
    )
    if config.bandit.curves:
        write_curves(simulation, folder / "curves.csv")
    if config.bandit.trace:
        with progress_display() as progress:
            write_trace(simulation, folder / "trace.csv", progress)
    if plot:
        from rlsvdpp.report.bandit_figures import draw_bandit_figures

        draw_bandit_figures(simulation, folder)
    print_report(report, output_format)
