import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, special, stats

import rlsvdpp
from rlsvdpp.api.bandits import sweep_bandits
from rlsvdpp.api.session import open_session
from rlsvdpp.bandits import rng
from rlsvdpp.bandits.kl import kl_bound
from rlsvdpp.bandits.loop import Batch
from rlsvdpp.bandits.policies import POLICIES
from rlsvdpp.bandits.state import RUN, STEP
from rlsvdpp.bandits.summary import Summary, lai_robbins_slope, student_quantile
from rlsvdpp.bandits.worlds import coins_of
from rlsvdpp.config import load_config
from rlsvdpp.config.bandit import BanditConfig

# The generator wraps round on purpose, which NumPy's scalars warn of.
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")


def simulated(jobs=None, **bandit):
    return rlsvdpp.bandit_sim(bandit=bandit, jobs=jobs).to_dict("records")


def first_run(**bandit):
    return rlsvdpp.bandit_sim(bandit=bandit).attrs["first_run"]


def naive_kl_bound(p, budget):
    def excess(q):
        return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q) - budget

    return 1.0 if p == 1 else optimize.brentq(excess, p, 1 - 1e-16, xtol=1e-15)


def naive_score(name, heard, last_heard, t, settings, run):
    """`heard` lists the (round, reward) pairs that the policy knows of one arm."""
    if name == "sliding-window-ucb":
        heard = [(then, reward) for then, reward in heard if then > last_heard - settings.window]
        t = min(t, settings.window)
    fade = settings.discount if name == "discounted-thompson" else 1
    n = sum(fade ** (last_heard - then) for then, _ in heard)
    wins = sum(fade ** (last_heard - then) * reward for then, reward in heard)
    if name.endswith("thompson"):
        x, y = (rng.gamma(run, k, rng.gamma_spread(k)) for k in (1 + wins, 1 + n - wins))
        return x / (x + y)
    if name == "ucb-tutorial":
        mean = 0.0
        for then, reward in heard:
            mean = ((then - 1) * mean + reward) / then
        return mean + (math.sqrt(2 * math.log(t) / n) if n else 1)
    if n == 0:
        return math.inf
    mean, budget = wins / n, math.log(t) / n
    if name == "kl-ucb":
        return naive_kl_bound(mean, budget)
    if name == "ucb-tuned":
        return mean + math.sqrt(budget * min(0.25, mean - mean**2 + math.sqrt(2 * budget)))
    return mean + math.sqrt({"ucb1": 2, "sliding-window-ucb": 0.1}.get(name, 0) * budget)


def naive_run(name, probabilities, keys, settings):
    """Each round's arm, reward and regret."""
    run = np.zeros(1, RUN).view(np.recarray)[0]
    run.reward_key, run.choice_key = keys
    truth, size, last_heard = list(probabilities), len(probabilities), 0
    history, offers = [[] for _ in truth], [0] * size
    for t in range(1, settings.T + 1):
        rng.start_round(run, t)
        tied = range(size)
        explores = name == "epsilon-greedy" and t > size and rng.uniform(run) < 0.1
        if name != "random" and not explores:
            heard = [[pair for pair in pairs if pair[0] <= last_heard] for pairs in history]
            scores = [naive_score(name, pairs, last_heard, t, settings, run) for pairs in heard]
            tied = [arm for arm in tied if scores[arm] == max(scores)]
        arm = tied[int(rng.uniform(run) * len(tied))]
        reward = int(rng.reward_draw(run, arm, offers[arm]) < truth[arm])
        yield arm, reward, max(truth) - truth[arm]
        offers[arm] += 1
        history[arm].append((t, reward))
        if t % settings.batch == 0:
            last_heard = t - settings.delay
        dies = 1 / (settings.lifetime or math.inf)
        for each in range(size if dies or settings.drift else 0):
            chance = rng.change_draw(run, each, t, 0)
            if chance < 1 - (1 - dies) * (1 - settings.drift):
                truth[each] = rng.change_draw(run, each, t, 1)
            if chance < dies:
                history[each] = []


def assert_naive(name, probabilities, **world):
    settings = BanditConfig(T=300, window=40, discount=0.97, **world)
    keys = np.random.default_rng(1).integers(2**64, size=(1, 2), dtype=np.uint64)
    coins, steps = coins_of(np.array([probabilities], float), settings), np.empty(300, STEP)
    policy = POLICIES[name]
    batch = Batch(policy, policy.rules(settings), coins, len(probabilities), keys, np.array([300]))
    batch.play(110, steps)
    batch.play(190, steps[110:])
    arms, rewards, gaps = zip(*naive_run(name, probabilities, keys[0], settings), strict=True)
    assert steps[["arm", "reward"]].tolist() == list(zip(arms, rewards, strict=True))
    summary = Summary(1)
    summary.add(batch)
    assert summary.regret[0] == pytest.approx(sum(gaps))
    assert (summary.wins, summary.best_offers) == (sum(rewards), gaps.count(0))


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize(
    "probabilities", [[0.2, 0.5, 0.55, 0.5, 0.9], [0, 0.02, 0.05], [1, 1, 0.9]]
)
def test_each_policy_makes_the_naive_choices(name, probabilities):
    assert_naive(name, probabilities)


@pytest.mark.parametrize(
    "name", ["kl-ucb", "thompson", "discounted-thompson", "sliding-window-ucb"]
)
@pytest.mark.parametrize(
    "world",
    [
        {"batch": 25, "drift": 0.01},
        {"delay": 30, "lifetime": 60},
        {"batch": 7, "delay": 3, "drift": 0.02, "lifetime": 90},
    ],
)
def test_each_world_is_the_naive_one(name, world):
    assert_naive(name, [0.2, 0.5, 0.55, 0.9], **world)


def test_the_plain_world_keeps_its_released_results():
    [row] = simulated(runs=2000, policy="thompson", batch=1, delay=0, drift=0)
    assert row["regret"] == pytest.approx(28.089179811043962, rel=1e-12)
    assert (row["reward"], row["best_arm_rate"]) == (883.0795, 0.7705505)


def test_forgetting_pays_under_drift():
    policies = "thompson,discounted-thompson,sliding-window-ucb"
    plain, *forgetful = simulated(T=5000, drift=0.001, runs=60, policy=policies)
    assert max(row["regret"] for row in forgetful) < 0.65 * plain["regret"]


def test_changed_arms_keep_to_the_worlds_rates():
    world = {"T": 200, "runs": 1, "drift": 0.1, "policy": "thompson", "batch": 2}
    assert all(0.01 <= a["probability"] <= 0.05 for a in first_run(rates=[0.01, 0.05], **world))
    drawn = [arm["probability"] for arm in first_run(probs=[0.1, 0.2] * 9, **world)]
    assert set(drawn) == {0.1, 0.2} and drawn != [0.1, 0.2] * 9


def test_a_sweep_repeats_single_runs_and_refuses_idle_keys(tmp_path):
    def swept(grid):
        config = load_config(None, {"bandit": {"T": 99, "runs": 9, "policy": "ucb1"}, "grid": grid})
        with open_session(work_dir=tmp_path, plot=True) as session:
            return sweep_bandits(config, session).results

    rows = swept({"bandit.exploration": [0, 0.1, 2], "bandit.N": [2, 3]})
    [alone] = simulated(T=99, runs=9, policy="ucb1", exploration=0.1, N=3)
    assert rows[3] == {"bandit.exploration": 0.1, "bandit.N": 3, **alone}
    assert len(list(tmp_path.glob("*/sweep.png"))) == 1
    for key in ("bandit.epsilon", "bandit.floor", "bandit.noise", "split.test_fraction"):
        with pytest.raises(rlsvdpp.InputError, match=f"{key}, which has no effect"):
            swept({key: [0.1, 0.2]})


@pytest.mark.parametrize("shape", [1, 3, 500])
def test_gamma_draws_follow_their_distribution(shape):
    run = np.zeros(1, RUN).view(np.recarray)[0]
    draws = [rng.gamma(run, shape, rng.gamma_spread(shape)) for _ in range(8000)]
    assert stats.kstest(draws, stats.gamma(shape).cdf).pvalue > 0.01


@pytest.mark.parametrize("p", [0, 1e-6, 0.3, 0.999])
@pytest.mark.parametrize("budget", [1e-7, 1e-3, 0.02])
def test_kl_bound_matches_a_root_finder(p, budget):
    assert kl_bound(p, budget) == pytest.approx(naive_kl_bound(p, budget), abs=1e-10)


def test_regret_is_near_the_known_values():
    rows = simulated(runs=4000, policy="ucb1,ucb-tutorial,thompson,random")
    expected = [130.2, 187, 28.4, 1000 * (10 / 11 - 1 / 2)]
    assert [row["regret"] for row in rows] == pytest.approx(expected, rel=0.04)


def test_hand_worked_values():
    ucb1, kl = first_run(T=100, probs=[0], policy="ucb1,kl-ucb")
    assert ucb1["bonus"] == pytest.approx(0.303485, abs=1e-6)  # √(2 × 4.60517 / 100)
    assert kl["bonus"] == pytest.approx(0.045007, abs=1e-6)  # 1 − 100^(−1/100)
    halved = first_run(T=100, N=1, exploration=0.5)[0]
    assert halved["bonus"] == pytest.approx(0.303485 / 2, abs=1e-6)
    assert lai_robbins_slope(np.array([0.25, 0.5])) == pytest.approx(0.25 / 0.130812, rel=1e-5)


def test_intervals_are_students():
    for freedom in range(1, 40):
        assert student_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-3)
    row = simulated(T=1, probs=[0, 1], runs=500, policy="ucb1")[0]
    assert 0.42 < row["regret"] < 0.58  # The first round is a tie.
    error = math.sqrt(row["regret"] * (1 - row["regret"]) / 499)
    assert row["regret_high"] - row["regret"] == pytest.approx(1.96473 * error, rel=1e-4)
    assert row["best_arm_rate"] == row["reward"] == pytest.approx(1 - row["regret"])


def test_cores_and_other_policies_change_nothing():
    alone = simulated(jobs=1, runs=99, policy="thompson")
    assert alone == simulated(jobs=2, runs=99, policy="ucb1,thompson")[1:]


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
        ("--batch 0", "bandit.batch must be"),
        ("--lifetime 0.5", "bandit.lifetime must be"),
        ("--world users --delay 5", "no use for bandit.delay"),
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
    assert {path.stem for path in folder.glob("*.png")} == {"regret", "regret-log", "arms"}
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


@pytest.mark.parametrize("columns", ["user,item,rating", "user,item,click", "day,item,click"])
def test_every_impression_counts(cli, columns):
    rows = [f"a,{item},{int((k < 3) == (item == 'x'))}" for item in "xy" for k in range(4)]
    Path("log.csv").write_text("\n".join([columns, *rows]))
    output = cli("bandit-sim", "--data", "log.csv", "--N", 2, "--runs", 1, "--format", "json")
    arms = json.loads(output.stdout)["first_run"]
    assert {arm["arm"]: arm["probability"] for arm in arms} == {"x": 0.75, "y": 0.25}
