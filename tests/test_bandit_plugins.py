import gc
import json
import weakref
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest

import rlsvdpp


def beta(arms, rng, t):
    draws = [rng.beta(1 + arm.wins, 1 + arm.pulls - arm.wins) for arm in arms]
    return np.argmax(np.array(draws))


def test_a_compiled_policy_gives_the_plain_ones_results():
    world = {"T": 60, "N": 3, "runs": 32, "batch": 4}
    plain, fast = (rlsvdpp.bandit_sim(policy=f, bandit=world) for f in (beta, numba.njit(beta)))
    assert plain.regret[0] == pytest.approx(fast.regret[0], rel=1e-12)
    assert plain.regret[0] < 0.7 * rlsvdpp.bandit_sim(policy="random", bandit=world).regret[0]


def test_a_class_hears_each_reward_when_it_is_due_and_sees_no_truth():
    seen = []

    class Listener:
        def __init__(self):
            self.heard = []

        def choose(self, arms, rng, t):
            seen.append((len(self.heard), int(arms.pulls.sum())))
            assert not {"probability", "gap"} & set(arms.dtype.names)
            return t % 2

        def update(self, arm, reward):
            assert arm == reward
            self.heard.append(arm)

    world = {"T": 10, "probs": [0, 1], "runs": 1, "batch": 3, "delay": 1}
    assert rlsvdpp.bandit_sim(policy=Listener, bandit=world).regret[0] == 5
    assert seen == [(n, n) for n in (0, 0, 0, 2, 2, 2, 5, 5, 5, 8)]


def test_a_finished_runs_arms_are_freed():
    seen = []

    def watcher(arms, rng, t):
        seen.append(weakref.ref(arms))
        return 0

    rlsvdpp.bandit_sim(policy=watcher, bandit={"T": 1, "runs": 3})
    gc.collect()
    assert [each() is None for each in seen] == [True] * 3


def test_a_file_serves_all_three_commands(cli):
    Path("mine.py").write_text(
        "import numpy as np\nfrom numpy.random import random\n"
        "def most_wins(arms, rng, t):\n    print('chatter')\n    return np.argmax(arms.wins)\n"
    )
    pd.DataFrame({"item": [*"abab"], "click": [0, 1, 0, 1]}).to_csv("log.csv")
    options = ["--plugin", "mine.py", "--policy", "most-wins", "--format", "json"]

    def results(*command):
        return json.loads(cli(*command, *options).stdout)["results"]

    rows = results("bandit-sim", "--probs", "0.2,0.7", "--T", 10, "--runs", 2, "--policy", "random")
    assert (rows[1]["policy"], rows[1]["regret"]) == ("most_wins", pytest.approx(5))
    assert results("bandit-next", "log.csv") == [{"item": "b", "propensity": 1}]
    assert results("bandit-replay", "log.csv", "--uniform")[0]["effective_rows"] == 2


@pytest.mark.parametrize(
    ("decorator", "body", "message"),
    [
        ("", "return len(arms)", "mine chose 10 in round 1"),
        ("", "return -1", "from 0 to 9"),
        ("", "return 1.5", "mine chose 1.5"),
        ("", "pass", "mine chose None"),
        ("", "return 1 // (t - 1)", "mine raised ZeroDivisionError"),
        ("", "return arms.probability.argmax()", "line 4"),
        ("", "arms.wins[0] = 9", "read-only"),
        ("@numba.njit", "return 10**9 * (t - 1)", "mine chose 1000000000 in round 2"),
        ("@numba.njit", "return arms.wins[10**9]", "mine raised IndexError"),
        ("@numba.njit", "return arms.probability", "Numba cannot compile the policy mine"),
    ],
)
def test_a_faulty_policy_is_named(cli, decorator, body, message):
    Path("p.py").write_text(f"import numba\n{decorator}\ndef mine(arms, rng, t):\n    {body}\n")
    error = cli("bandit-sim", "--plugin", "p.py", "--policy", "mine", status=2).stderr
    assert message in error and len(error.splitlines()) == 1


def test_a_built_in_name_is_not_taken_silently():
    def ucb1(arms, rng, t):
        return 0

    with pytest.raises(rlsvdpp.InputError, match="name of a built-in"):
        rlsvdpp.bandit_sim(policy=ucb1)


def test_two_policies_cannot_share_a_name():
    with pytest.raises(rlsvdpp.InputError, match="same name"):
        rlsvdpp.bandit_sim(policy=[lambda arms, rng, t: 0, lambda arms, rng, t: 1])
