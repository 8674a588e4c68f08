from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from builders import read_ratings

import rlsvdpp
from rlsvdpp.bandits.new_users import serve
from rlsvdpp.bandits.population import Population
from rlsvdpp.bandits.user_policies import USER_POLICIES, LinearThompson, Setting
from rlsvdpp.config import load_config
from rlsvdpp.runtime.progress import silent

PICKS, NEIGHBOURS = 8, 200
WORLD = {"world": "users", "T": PICKS}


@pytest.fixture(scope="module")
def ratings():
    """Three planted tastes, each for a third of the items."""
    random = np.random.default_rng(0)
    suits = np.arange(400)[:, None] % 3 == np.arange(45) % 3
    rated = random.random(suits.shape) < np.where(suits, 0.9, 0.15) * np.linspace(1, 0.5, 45)
    stars = random.integers(np.where(suits, 3, 1), np.where(suits, 6, 5))
    users, items = rated.nonzero()
    return pd.DataFrame({"user": users, "item": items, "rating": stars[rated]})


def world_of(ratings):
    config = load_config(None, {"bandit": WORLD})
    return Population(read_ratings(ratings, config.data), config, silent, "")


def naive_scores(name, known, x, shown, stars, alpha, noise):
    """Textbook formulas, solved afresh."""
    popularity = (known >= 4).mean(axis=0)
    if name == "popular":
        return popularity
    if name == "linucb":
        inverse = np.linalg.inv(np.eye(x.shape[1]) + x[shown].T @ x[shown] / noise)
        theta = inverse @ x[shown].T @ ((stars >= 4) - popularity[shown]) / noise
        return popularity + x @ theta + alpha * np.sqrt(np.diag(x @ inverse @ x.T))

    def signals(r):
        return np.concatenate([r >= 4, (r > 0) & (r < 4), r == 5], axis=-1).astype(float)

    size, means, joint = len(x), signals(known).mean(axis=0), np.cov(signals(known).T, ddof=0)
    seen = [item + k * size for k in range(3) for item in shown]
    gain = joint[:size, seen] @ np.linalg.inv(joint[seen][:, seen] + noise * np.eye(len(seen)))
    variance = np.diag(joint[:size, :size] - gain @ joint[seen, :size])
    scores = popularity + gain @ (signals(stars) - means[seen]) + alpha * np.sqrt(variance)
    if name == "local-gaussian" and len(shown) >= 4:  # It last looked after the fourth pick.
        seen = [item + k * size for k in range(3) for item in shown[:4]]
        gain = joint[:size, seen] @ np.linalg.inv(joint[seen][:, seen] + noise * np.eye(12))
        errors = (known >= 4) - popularity - (signals(known)[:, seen] - means[seen]) @ gain.T
        place = np.array([0, 0.6, 0.6, 0.6, 0.9, 1.1])
        distances = abs(place[known[:, shown[:4]].astype(int)] - place[stars[:4].astype(int)])
        weights = np.exp(-distances.sum(axis=1))
        scores += np.average(errors[:NEIGHBOURS], axis=0, weights=weights[:NEIGHBOURS]) / 2
    return scores


@pytest.mark.parametrize("name", ["popular", "linucb", "gaussian-posterior", "local-gaussian"])
def test_each_policy_earns_what_the_naive_one_does(ratings, name, monkeypatch):
    monkeypatch.setattr("rlsvdpp.bandits.population._MOST_NEIGHBOURS", NEIGHBOURS)
    world = world_of(ratings)
    prior = world.prior(world.train, PICKS, None)
    table = ratings.pivot(index="user", columns="item", values="rating").fillna(0).to_numpy()
    table, x, expected = table[:, prior.items], prior.features.astype(float), []
    for user in world.test:
        shown = []
        for _ in range(PICKS):
            stars, noise = table[user, shown], 0.5 * prior.variance
            scores = naive_scores(name, table[world.train], x, shown, stars, 0.7, noise)
            scores[shown] = -np.inf
            shown.append(scores.argmax())
        expected.append(np.cumsum(table[user, shown] >= 4))
    likes = serve(world, prior, world.test, 2, USER_POLICIES[name], Setting(0.7, 0.5))
    assert likes.tolist() == np.array(expected).tolist()


def test_random_picks_evenly_from_the_whole_catalogue(ratings):
    world = world_of(ratings)
    prior, users = world.prior(world.train, PICKS, PICKS), np.arange(400)
    likes = serve(world, prior, users, 1, USER_POLICIES["random"], Setting())
    assert likes[:, -1].mean() == pytest.approx(
        PICKS * (ratings.rating >= 4).sum() / 18_000, rel=0.1
    )


def test_a_sweep_checks_each_number_of_picks(ratings):
    with pytest.raises(rlsvdpp.InputError, match="an item for each of its 99 picks"):
        rlsvdpp.sweep(ratings, bandit={**WORLD, "policy": "popular"}, grid={"bandit.T": [5, 99]})


def test_linear_thompson_draws_from_the_posterior(ratings):
    world = world_of(ratings)
    prior, users = world.prior(world.train, PICKS, None), 4000
    policy = LinearThompson(prior, users, Setting(0.5, 0.2), np.random.default_rng(0))
    policy.learn(np.full(users, 3), np.full(users, 2))
    x = prior.features
    inverse = np.linalg.inv(np.eye(x.shape[1]) + np.outer(x[3], x[3]) / policy.noise)
    assert np.cov(policy.scores().T) == pytest.approx(0.25 * x @ inverse @ x.T, abs=0.002)


@pytest.mark.parametrize("columns", [["user", "item", "rating"], ["user", "item"]])
def test_learning_finds_planted_tastes_with_or_without_ratings(ratings, columns):
    rows = rlsvdpp.bandit_sim(ratings=ratings[columns], bandit=WORLD).set_index("policy")
    assert (rows.gain_low[["gaussian-posterior", "linucb", "linear-thompson"]] > 0).all()
    assert (rows.reward_low < rows.reward).all() and rows.gain["popular"] == 0


def test_new_users_choose_no_setting_and_teach_nothing(ratings):
    changed = ratings.copy()
    changed.loc[changed.user.isin(world_of(ratings).test), "rating"] = 1
    before, after = (rlsvdpp.bandit_sim(ratings=r, bandit=WORLD) for r in (ratings, changed))
    chosen = ["exploration", "noise", "validation_reward"]
    assert before[chosen].equals(after[chosen]) and not after.reward.any()


def test_a_plug_in_serves_new_users(ratings):
    def unseen(arms, rng, t):
        return np.argmax(arms.popularity - arms.pulls)

    def stuck(arms, rng, t):
        return 0

    rows = rlsvdpp.bandit_sim(ratings=ratings, bandit=WORLD, policy=[unseen, "popular"])
    assert rows.reward[0] == rows.reward[1]
    with pytest.raises(rlsvdpp.InputError, match="stuck showed a user the same item again"):
        rlsvdpp.bandit_sim(ratings=ratings, bandit=WORLD, policy=stuck)


def test_the_command_writes_curves_and_a_figure(cli, ratings):
    ratings.to_csv("r.csv", index=False)
    options = ["bandit-sim", "--world", "users", "--data", "r.csv", "--policy", "popular"]
    assert "40 new users of r.csv" in cli(*options, "--curves", "--plot").stdout
    (folder,) = Path("runs").iterdir()
    assert len(pd.read_csv(folder / "curves.csv")) == 40 and (folder / "reward.png").exists()
    assert "an item for each of its 99 picks" in cli(*options, "--T", 99, status=2).stderr
