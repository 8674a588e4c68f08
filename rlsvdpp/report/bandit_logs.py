"""The tables of bandit-replay and bandit-next."""

from collections.abc import Sequence

import numpy as np

from rlsvdpp.bandits.allocation import Allocation
from rlsvdpp.bandits.logs import Log
from rlsvdpp.bandits.replay import Estimate, wilson
from rlsvdpp.report.bandit_tables import MAX_ARMS_SHOWN, arm_label, rows_of, span
from rlsvdpp.report.output import Report, Table
from rlsvdpp.report.wording import listing
from rlsvdpp.runtime.progress import counted


def logged_estimate(log: Log) -> Estimate:
    rows = int(log.impressions.sum())
    rate = float(log.clicks.sum()) / rows
    return Estimate("as logged", "mean", rate, *wilson(rate, rows), rows)


def replay_report(log: Log, estimates: Sequence[Estimate], replayable: float) -> Report:
    logged, clicks = logged_estimate(log), int(log.clicks.sum())
    cells = [
        [
            arm_label(each.policy),
            each.estimator,
            "-" if each.value is None else f"{each.value:.4f}",
            span(each.value_low, each.value_high, ".4f"),
            f"{each.effective_rows:,.0f}",
        ]
        for each in [logged, *estimates]
    ]
    remarks = [_verdict([logged, *estimates], clicks)]
    if any(each.estimator == "replay" for each in estimates):
        remarks.append(
            "A replay starts from nothing, and runs for as many rounds as it keeps rows."
        )
        if replayable * len(log.ids) < logged.effective_rows / 10:
            remarks.append(
                "It keeps few because the smallest propensity is "
                f"{replayable / logged.effective_rows:.2g}; bandit-next --floor raises that."
            )
    if log.times is None and any(each.estimator == "replay" for each in estimates):
        remarks.append("The log has no times, so its rows were shuffled.")
    remarks += dict.fromkeys(f"{e.policy}: {e.warning}." for e in estimates if e.warning)
    size = [(logged.effective_rows, "impression"), (len(log.ids), "item"), (clicks, "click")]
    title = f"{log.name}: {', '.join(counted(*each) for each in size)}"
    headings = ["Policy", "Estimator", "Click rate", "95% interval", "Effective rows"]
    details = {
        "data": {"name": log.name},
        "items": len(log.ids),
        "clicks": clicks,
        "verdict": remarks[0],
    }
    table = Table(title, headings, cells, 2, remarks)
    return Report(rows_of(estimates), [table], {**details, "logged": vars(logged)})


def _verdict(estimates: Sequence[Estimate], clicks: int) -> str:
    rivals = [each for each in estimates if each.estimator != "ips"]
    best = max(rivals, key=lambda each: each.value_low)
    # A learner that trails after the few rounds of a replay may yet catch up with a fixed rate.
    alike = [each for each in rivals if each.estimator != "replay" or best.estimator == "replay"]
    behind = [each.policy for each in alike if each.value_high < best.value_low]
    others = [each.policy for each in rivals if each is not best and each.policy not in behind]
    finding = "the log is too thin to tell these policies apart."
    if behind:
        doubt = f" It is too thin to tell that policy from {listing(others)}." if others else ""
        finding = f"the log puts {best.policy} ahead of {listing(behind)}.{doubt}"
    return f"With {counted(clicks, 'click')}, {finding}".replace("as logged", "its own policy")


def next_report(allocation: Allocation) -> Report:
    log, shares = allocation.log, allocation.propensities
    by_item = [{"item": i, "propensity": p} for i, p in zip(log.ids, shares.tolist(), strict=True)]
    drawn = np.bincount(allocation.shown, minlength=len(shares))
    cells = [
        [
            log.ids[item],
            f"{drawn[item]:,}",
            f"{shares[item]:.4g}",
            *(f"{counts[item]:,.0f}" for counts in (log.impressions, log.clicks)),
        ]
        for item in np.lexsort((-shares, -drawn))[:MAX_ARMS_SHOWN]
    ]
    remarks = ["--format csv gives a row for each impression. With a click column, it is a log."]
    if len(cells) < len(shares):
        remarks.append(f"These are the first {len(cells)} of {len(shares):,} items.")
    title = f"The next {counted(len(allocation.shown), 'impression')}, by {allocation.policy}"
    headings = ["Item", "Show", "Propensity", "Impressions so far", "Clicks so far"]
    return Report(
        [by_item[item] for item in allocation.shown.tolist()],
        [Table(title, headings, cells, advice=remarks)],
        {"data": {"name": log.name}, "policy": allocation.policy, "propensities": by_item},
    )
