import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import rlsvdpp
from rlsvdpp.bandits.logs import Log
from rlsvdpp.bandits.plugins import find_policy
from rlsvdpp.bandits.replay import Evidence
from rlsvdpp.config import load_config

RATES, SHARES = np.array([0.1, 0.3, 0.5]), np.array([0.55, 0.3, 0.15])


def log_of(seed, rows, shares=SHARES):
    random = np.random.default_rng(seed)
    items = random.choice(3, rows, p=shares)
    clicks = (random.random(rows) < RATES[items]).astype(int)
    return pd.DataFrame({"item": items, "click": clicks, "propensity": shares[items]})


def test_ips_and_snips_by_hand():
    log = pd.DataFrame({"item": [*"aaab"], "click": [1, 0, 0, 1], "propensity": [0.8] * 3 + [0.2]})
    rows = rlsvdpp.bandit_replay(log, policy=["random", "item:a"])
    assert rows.estimator.tolist() == ["ips", "snips"] * 2
    assert rows.value.tolist() == pytest.approx([3.125 / 4, 3.125 / 4.375, 1.25 / 4, 1 / 3])
    assert rows.effective_rows[[0, 2]].tolist() == pytest.approx([4.375**2 / 7.421875, 3])
    assert "With 2 clicks, the log is too thin" in rows.attrs["verdict"]


def test_replay_is_the_naive_one():
    def cautious(arms, rng, t):
        return np.argmax((arms.wins + 1) / (arms.pulls + 2) + 1 / (1 + arms.pulls))

    log = log_of(0, 300, np.full(3, 1 / 3)).assign(time=np.arange(300) + 1_700_000_000)
    arms = np.zeros(3, [("wins", int), ("pulls", int)]).view(np.recarray)
    for item, click in zip(log["item"], log.click, strict=True):
        if cautious(arms, None, 0) == item:
            arms.pulls[item] += 1
            arms.wins[item] += click
    row = rlsvdpp.bandit_replay(log[::-1], policy=cautious).iloc[0]
    assert (row.effective_rows, row.value) == (arms.pulls.sum(), arms.wins.sum() / arms.pulls.sum())


def test_estimates_are_unbiased_and_their_intervals_cover():
    config, thompson, estimates = load_config(None), find_policy("thompson", {}), []
    for seed in range(400):
        items, clicks, propensities = (each.to_numpy() for _, each in log_of(seed, 1000).items())
        counts = np.bincount(items), np.bincount(items, clicks)
        log = Log("", [*"012"], *counts, items.astype(np.int32), clicks > 0, propensities)
        evidence = Evidence(log, config)
        estimates.append([*evidence.fixed("random"), evidence.replayed(thompson, jobs=1)])
    world = {"probs": RATES, "T": 150, "runs": 4000, "policy": "thompson"}  # 0.15 of rows stay.
    truths = [0.3, 0.3, rlsvdpp.bandit_sim(bandit=world).reward[0] / 150]
    for truth, own in zip(truths, zip(*estimates, strict=True), strict=True):
        values = [each.value for each in own]
        assert abs(np.mean(values) - truth) < 3 * stats.sem(values)
        assert 0.92 <= np.mean([each.value_low <= truth <= each.value_high for each in own]) <= 0.98


@pytest.mark.parametrize("command", [rlsvdpp.bandit_replay, rlsvdpp.bandit_next])
def test_row_order_changes_nothing(command):
    log = log_of(1, 500).assign(time=np.arange(500) // 100 + 1_700_000_000)
    settings = {"policy": "discounted-thompson", "bandit": {"impressions": 20}}
    assert command(log, **settings).equals(command(log.sample(frac=1, random_state=0), **settings))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("item,click\na,1\nb,0", "", "add --uniform"),
        ("item,click,propensity\na,1,0.5\nb,0,0", "", "line 3"),
        ("item,click,propensity\na,1,1.5", "", "outside the limits"),
        ("item,click,propensity\na,1,0.5\nb,0,", "", "propensity is missing"),
        ("item,click,propensity\na,1,0.5\nb,,0.5", "", "click is missing"),
        ("item,click,propensity\na,2,0.5", "", "a click is 0 or 1"),
        ("item,click,propensity\na,1,1\nb,0,1", "", "never explores"),
        ("item,click,propensity" + "\na,1,0.1\nb,0,0.1" * 99, "", "5.0 times as often"),
        ("item,click" + "\na,1" * 999 + "\nb,0", "--uniform", "as uniform logging would"),
        ("item,click\na,1\nb,0", "--uniform --policy item:c", "never showed: 'c'"),
        ("item,click\na,1\nb,0\nnew,", "--uniform --policy ucb1", "never showed: 'new'"),
        ("item,impressions,clicks\na,5,1", "", "holds counts"),
        ("item,impressions,clicks\na,5,6", "", "more clicks than impressions"),
        ("item,click", "", "lists no items"),
    ],
)
def test_a_bad_log_is_refused(cli, text, options, message):
    Path("log.csv").write_text(text + "\n")
    assert message in cli("bandit-replay", "log.csv", *options.split(), status=2).stderr


def test_items_that_the_log_stops_showing_widen_intervals_and_end_replays():
    early, late = log_of(2, 300, np.full(3, 1 / 3)), log_of(3, 3000, np.array([0.5, 0.5, 0]))
    log = pd.concat([early, late]).assign(time=np.arange(3300) + 1_700_000_000)
    ips, snips, replay = rlsvdpp.bandit_replay(log, policy=["random", "ucb1"]).itertuples()
    assert snips.value_low < 0.3 < snips.value_high and "weights average 0.70" in ips.warning
    assert "needs item '2'" in replay.warning


def test_next_propensities_are_the_policys_chances_and_the_draws():
    counts = pd.DataFrame({"item": [*"abc"], "impressions": [40, 20, 0], "clicks": [20, 8, 0]})
    posteriors = [stats.beta(21, 21), stats.beta(9, 13), stats.beta(1, 1)]
    x = np.linspace(1e-3, 1 - 1e-3, 999)
    below = np.prod([each.cdf(x) for each in posteriors], axis=0)
    chances = [integrate.trapezoid(p.pdf(x) * below / p.cdf(x), x) for p in posteriors]

    def shares(**settings):
        rows = rlsvdpp.bandit_next(counts, n=20_000, **settings).groupby("item").propensity
        assert (rows.size() / 20_000).tolist() == pytest.approx(rows.first().tolist(), abs=0.015)
        return rows.first().tolist()

    assert shares() == pytest.approx(chances, abs=0.006)
    assert shares(policy="random") == pytest.approx([1 / 3] * 3)
    assert shares(policy="epsilon-greedy") == pytest.approx([0.1 / 3, 0.1 / 3, 0.9 + 0.1 / 3])
    assert shares(policy="ucb1", new=[7], floor=0.2) == pytest.approx([0.45, 0.05, 0.05, 0.45])


def test_next_forgets_in_time_order_and_draws_afresh_as_the_log_grows():
    log = pd.DataFrame({"item": [*"ab"] * 150, "click": [1, 0] * 100 + [0, 1] * 50})
    with pytest.raises(rlsvdpp.InputError, match="needs a log with a time column"):
        rlsvdpp.bandit_next(log, policy="sliding-window-ucb")
    log["time"] = np.arange(300) + 1_700_000_000
    expected = {"thompson": "a", "discounted-thompson": "b", "sliding-window-ucb": "b"}
    for policy, item in expected.items():
        rows = rlsvdpp.bandit_next(log, policy=policy, bandit={"window": 80, "discount": 0.97})
        assert rows["item"].tolist() == [item]
    days = [rlsvdpp.bandit_next(log[:rows], policy="random")["item"][0] for rows in range(2, 14)]
    assert set(days) == {"a", "b"}


def test_next_with_clicks_is_a_log(cli):
    Path("counts.csv").write_text("item,impressions,clicks\n-xY3,0,0\n007,,\n")
    text = cli("bandit-next", "counts.csv", "-n", 200, "--format", "csv").stdout
    log = pd.read_csv(io.StringIO(text), dtype=str)
    log.assign(click=(log["item"] != "007").astype(int)).to_csv("log.csv", index=False)
    assert rlsvdpp.bandit_next("log.csv")["item"].tolist() == ["-xY3"]
    table = cli("bandit-replay", "log.csv", "--policy", "item:-xY3").stdout
    assert "puts item:-xY3 ahead of its own policy" in table


def test_a_short_replay_is_not_called_worse_than_a_long_run():
    log = log_of(4, 20_000, np.array([0.005, 0.005, 0.99]))
    rows = rlsvdpp.bandit_replay(log, policy=["random", "epsilon-greedy"], bandit={"epsilon": 1})
    assert rows.value_high[2] < rows.attrs["logged"]["value_low"]
    assert rows.attrs["verdict"].endswith("too thin to tell that policy from epsilon-greedy.")


@pytest.mark.parametrize(("column", "best"), [("click", "a"), ("clicks", "b")])
def test_views_are_impressions_only_beside_clicks(column, best):
    table = pd.DataFrame(
        {"item": [*"ab"] * 50, column: [1, 0] * 49 + [1, 1], "views": [900, 1] * 50}
    )
    assert (
        rlsvdpp.bandit_next(table, policy="epsilon-greedy", bandit={"epsilon": 0})["item"][0]
        == best
    )
