"""The tables of bandit-replay and bandit-next."""

from collections.abc import Sequence

import numpy as np

from rlsvdpp.bandits.logs import Log
from rlsvdpp.bandits.replay import Estimate, wilson
from rlsvdpp.report.bandit_tables import MAX_ARMS_SHOWN, arm_label, rows_of, shown, span
from rlsvdpp.report.output import Report, Table
from rlsvdpp.report.wording import listing
from rlsvdpp.runtime.arrays import Floats, Indices
from rlsvdpp.runtime.progress import counted


def replay_report(log: Log, estimates: Sequence[Estimate], replayable: float) -> Report:
    rows, clicks = int(log.impressions.sum()), int(log.clicks.sum())
    logged = Estimate("as logged", "mean", clicks / rows, *wilson(clicks / rows, rows), rows)
    cells = [
        [
            arm_label(each.policy),
            each.estimator,
            shown(each.value, ".4f"),
            span(each.value_low, each.value_high, ".4f"),
            f"{each.effective_rows:,.0f}",
        ]
        for each in [logged, *estimates]
    ]
    remarks = [_verdict([logged, *estimates], clicks)]
    if any(each.estimator == "replay" for each in estimates):
        remarks.append("A replay starts from nothing, and lasts a round for each row it keeps.")
        if replayable * len(log.ids) < rows / 10:
            remarks.append(
                f"It keeps few because the smallest propensity is {replayable / rows:.2g}; "
                "bandit-next --floor raises that."
            )
        if log.times is None:
            remarks.append("The log has no times, so its rows were shuffled.")
    remarks += dict.fromkeys(f"{e.policy}: {e.warning}." for e in estimates if e.warning)
    size = [(rows, "impression"), (len(log.ids), "item"), (clicks, "click")]
    title = f"{log.name}: {', '.join(counted(*each) for each in size)}"
    headings = ["Policy", "Estimator", "Click rate", "95% interval", "Effective rows"]
    details = {
        "data": {"name": log.name},
        "items": len(log.ids),
        "clicks": clicks,
        "verdict": remarks[0],
        "logged": rows_of([logged])[0],
    }
    return Report(rows_of(estimates), [Table(title, headings, cells, 2, remarks)], details)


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


def next_report(log: Log, policy: str, shares: Floats, items: Indices) -> Report:
    by_item = [{"item": i, "propensity": p} for i, p in zip(log.ids, shares.tolist(), strict=True)]
    drawn = np.bincount(items, minlength=len(shares))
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
    title = f"The next {counted(len(items), 'impression')}, by {policy}"
    headings = ["Item", "Show", "Propensity", "Impressions so far", "Clicks so far"]
    return Report(
        [by_item[item] for item in items.tolist()],
        [Table(title, headings, cells, advice=remarks)],
        {"data": {"name": log.name}, "policy": policy, "propensities": by_item},
    )
