import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, special, stats

from rlsvdpp.bandits import luck
from rlsvdpp.bandits.kl import kl_bound
from rlsvdpp.bandits.loop import Batch
from rlsvdpp.bandits.policies import POLICIES
from rlsvdpp.bandits.simulation import simulate
from rlsvdpp.bandits.state import RUN, STEP
from rlsvdpp.bandits.summary import lai_robbins_slope, student_quantile
from rlsvdpp.config import load_config
from rlsvdpp.config.bandit import BanditConfig

# The generator wraps round on purpose, which NumPy's scalars warn of.
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")


def simulated(jobs=None, **bandit):
    return simulate(load_config(None, {"bandit": bandit}), Path(), jobs=jobs)


def naive_kl_bound(p, budget):
    def excess(q):
        return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q) - budget

    return 1.0 if p == 1 else optimize.brentq(excess, p, 1 - 1e-16, xtol=1e-15)


def naive_score(name, wins, n, running_mean, t, run):
    if name == "thompson":
        x, y = (luck.gamma(run, k, luck.gamma_spread(k)) for k in (1 + wins, 1 + n - wins))
        return x / (x + y)
    if name == "ucb-tutorial":
        return running_mean + (math.sqrt(2 * math.log(t) / n) if n else 1)
    if n == 0:
        return math.inf
    mean, budget = wins / n, math.log(t) / n
    if name == "kl-ucb":
        return naive_kl_bound(mean, budget)
    if name == "ucb-tuned":
        return mean + math.sqrt(budget * min(0.25, mean - mean**2 + math.sqrt(2 * budget)))
    return mean + {"ucb1": math.sqrt(2 * budget), "epsilon-greedy": 0}[name]


def naive_run(name, probabilities, keys, rounds):
    run = np.zeros(1, RUN).view(np.recarray)[0]
    run.reward_key, run.choice_key = keys
    size = len(probabilities)
    wins, pulls, means = [0] * size, [0] * size, [0.0] * size
    for t in range(1, rounds + 1):
        luck.start_round(run, t)
        tied = range(size)
        explores = name == "epsilon-greedy" and t > size and luck.uniform(run) < 0.1
        if name != "random" and not explores:
            scores = [naive_score(name, *a, t, run) for a in zip(wins, pulls, means, strict=True)]
            tied = [arm for arm in tied if scores[arm] == max(scores)]
        arm = tied[int(luck.uniform(run) * len(tied))]
        reward = int(luck.reward_luck(run, arm, pulls[arm]) < probabilities[arm])
        wins[arm] += reward
        pulls[arm] += 1
        means[arm] = ((t - 1) * means[arm] + reward) / t
        yield arm, reward


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize(
    "probabilities", [[0.2, 0.5, 0.55, 0.5, 0.9], [0, 0.02, 0.05], [1, 1, 0.9]]
)
def test_each_policy_makes_the_naive_choices(name, probabilities):
    keys = np.random.default_rng(1).integers(2**64, size=(1, 2), dtype=np.uint64)
    arms, steps = np.array([probabilities], float), np.empty(400, STEP)
    batch = Batch(POLICIES[name], BanditConfig(T=400), arms, keys, np.array([400]))
    batch.play(150, steps)
    batch.play(250, steps[150:])
    assert steps[["arm", "reward"]].tolist() == list(naive_run(name, probabilities, keys[0], 400))
    assert batch.regrets[0, 0] == pytest.approx((arms.max() - arms[0, steps["arm"]]).sum())


@pytest.mark.parametrize("shape", [1, 3, 500])
def test_gamma_draws_follow_their_distribution(shape):
    run = np.zeros(1, RUN).view(np.recarray)[0]
    draws = [luck.gamma(run, shape, luck.gamma_spread(shape)) for _ in range(8000)]
    assert stats.kstest(draws, stats.gamma(shape).cdf).pvalue > 0.01


@pytest.mark.parametrize("p", [0, 1e-6, 0.3, 0.999])
@pytest.mark.parametrize("budget", [1e-7, 1e-3, 0.02])
def test_kl_bound_matches_a_root_finder(p, budget):
    assert kl_bound(p, budget) == pytest.approx(naive_kl_bound(p, budget), abs=1e-10)


def test_regret_is_near_the_known_values():
    rows = simulated(runs=4000, policy="ucb1,ucb-tutorial,thompson,random").results
    expected = [130.2, 187, 28.4, 1000 * (10 / 11 - 1 / 2)]
    assert [row["regret"] for row in rows] == pytest.approx(expected, rel=0.04)


def test_hand_worked_values():
    ucb1, kl = simulated(T=100, probs=[0], policy="ucb1,kl-ucb").first_run
    assert ucb1["bonus"] == pytest.approx(0.303485, abs=1e-6)  # √(2 × 4.60517 / 100)
    assert kl["bonus"] == pytest.approx(0.045007, abs=1e-6)  # 1 − 100^(−1/100)
    halved = simulated(T=100, N=1, exploration=0.5).first_run[0]
    assert halved["bonus"] == pytest.approx(0.303485 / 2, abs=1e-6)
    assert lai_robbins_slope(np.array([0.25, 0.5])) == pytest.approx(0.25 / 0.130812, rel=1e-5)


def test_intervals_are_students():
    for freedom in range(1, 40):
        assert student_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-3)
    row = simulated(T=1, probs=[0, 1], runs=500, policy="ucb1").results[0]
    assert 0.42 < row["regret"] < 0.58  # The first round is a tie.
    error = math.sqrt(row["regret"] * (1 - row["regret"]) / 499)
    assert row["regret_high"] - row["regret"] == pytest.approx(1.96473 * error, rel=1e-4)
    assert row["best_arm_rate"] == row["reward"] == pytest.approx(1 - row["regret"])


def test_cores_and_other_policies_change_nothing():
    alone = simulated(jobs=1, runs=99, policy="thompson")
    assert alone.results == simulated(jobs=2, runs=99, policy="ucb1,thompson").results[1:]


@pytest.mark.parametrize(("rounds", "arms"), [(1, 1), (3, 10), (50, 1)])
def test_tiny_problems(cli, rounds, arms):
    options = ["--T", rounds, "--N", arms, "--runs", 1, "--policy", ",".join(POLICIES)]
    report = json.loads(cli("bandit-sim", *options, "--format", "json").stdout)
    assert sum(row["offered"] for row in report["first_run"]) == rounds * len(POLICIES)
    assert "Total accepted" in cli("bandit-sim", *options).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--T 0", "bandit.T must be"),
        ("--probs 0.5,1.5", "bandit.probs must be"),
        ("--probs 0.5,nan", "bandit.probs must be"),
        ("--probs 0.5,0.6 --N 3", "N is 3, but probs lists 2"),
        ("--policy thomson", "Did you mean 'thompson'"),
        ("--threshold 4", "needs ratings"),
    ],
)
def test_bad_input(cli, options, message):
    assert message in cli("bandit-sim", *options.split(), status=2).stderr


def test_the_run_folder_holds_exports_and_repeats_the_run(cli):
    options = ["--probs", "0.3,0.6", "--T", 70, "--trace", "--curves", "--plot"]
    output = cli("bandit-sim", *options, "--format", "json").stdout
    (folder,) = Path("runs").iterdir()
    report = json.loads(output)
    trace, curves = (
        list(csv.DictReader((folder / name).read_text().splitlines()))
        for name in ("trace.csv", "curves.csv")
    )
    for arm in report["first_run"]:
        rows = [row for row in trace if (row["policy"], row["arm"]) == (arm["policy"], arm["arm"])]
        assert len(rows) == arm["offered"]
        assert sum(int(row["reward"]) for row in rows) == arm["accepted"]
    assert float(curves[-1]["regret"]) == report["results"][-1]["regret"]
    assert {path.name for path in folder.glob("*.png")} == {"regret.png", "arms.png"}
    assert cli("bandit-sim", "-c", folder / "config.yaml", "--format", "json").stdout == output


def test_real_arms_are_items_shares_of_high_ratings(cli):
    items = {"007": [5, 4, 4, 1], "7": [3, 3, 4], "rare": [5]}
    lines = [f"u{k},{item},{r}" for item, ratings in items.items() for k, r in enumerate(ratings)]
    Path("r.csv").write_text("\n".join(["user,item,rating", *lines]))
    options = ["bandit-sim", "--data", "r.csv", "--format", "json"]
    rows = json.loads(cli(*options, "--N", 2).stdout)["first_run"]
    assert {row["arm"]: row["probability"] for row in rows} == {"007": 3 / 4, "7": 1 / 3}
    pooled = json.loads(cli(*options, "--N", 1, "--pool", 3).stdout)["results"][0]
    assert pooled["reward"] == pytest.approx(1000 * (3 / 4 + 1 / 3 + 1) / 3, rel=0.05)
    assert "too few" in cli(*options, status=2).stderr
