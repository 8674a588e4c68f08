import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from builders import crowded, frame_of, results_of, small, untimed, write_csv

import rlsvdpp
from rlsvdpp.evaluation.bootstrap import resample

COLUMNS = [base + c for base in ("svd", "svdpp") for c in ("", "+q", "+offset", "+shuffled")]


@pytest.fixture
def ratings(tmp_path):
    return write_csv(tmp_path / "ratings.csv", small())


def test_the_demo_is_labelled_synthetic_and_fits_80_columns(cli):
    lines = cli("evaluate").stdout.splitlines()
    assert lines[0].startswith("synthetic demo")
    assert max(map(len, lines)) <= 80
    assert [line.split()[0] for line in lines[3:11:4]] == ["SVD", "SVD++"]
    assert any(line.startswith("Order helped: RL-SVD and RL-SVD++") for line in lines)
    assert json.loads(cli("evaluate", "--format", "json").stdout)["data"]["synthetic"]


def test_the_figures_follow_from_the_predictions(cli, tmp_path):
    write_csv(tmp_path / "r.csv", crowded(0))
    run = cli("evaluate", "--data", "r.csv", "--predictions", "p.csv", "--format", "json")
    table = pd.read_csv("p.csv", dtype={"item": str})
    assert list(table) == ["user", "item", "time", "rating", *COLUMNS]

    def rmse(column):
        return np.sqrt(np.mean((table[column] - table.rating) ** 2))

    for row, column in zip(results_of(run), list(table)[4:], strict=True):
        assert row["rmse"] == pytest.approx(rmse(column))
        assert row["mae"] == pytest.approx(np.mean(abs(table[column] - table.rating)))
        assert row["gain"] == pytest.approx(rmse(row["base"]) - rmse(column))
        assert row["gain_low"] <= row["gain"] <= row["gain_high"]
    both = frame_of(crowded(0)).merge(table[["user", "item"]], how="left", indicator=True)
    train = both[both["_merge"] == "left_only"]
    references = json.loads(run.stdout)["references"]
    assert references["unknown_users"] == len(set(table.user) - set(train.user)) > 0
    assert references["unknown_items"] == len(set(table.item) - set(train.item)) > 0
    table["mean"] = train.rating.mean()
    assert references["mean_rmse"] == pytest.approx(rmse("mean"))


def test_csv_and_json_hold_the_same_rows(cli, ratings):
    rows = results_of(cli("evaluate", "--data", ratings, "--format", "json"))
    text = cli("evaluate", "--data", ratings, "--format", "csv").stdout
    for row, line in zip(untimed(rows), untimed(csv.DictReader(io.StringIO(text))), strict=True):
        as_json = {k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()}
        assert line == {k: "" if row[k] is None else v for k, v in as_json.items()}
    assert [row["model"] for row in rows][:5] == [
        "SVD",
        "RL-SVD",
        "SVD offset",
        "SVD shuffled",
        "SVD++",
    ]


def test_the_setting_is_the_best_on_validation(cli, ratings):
    def q_row(alpha):
        options = ["--alpha", alpha, "--gamma", 0.2, "--set", "bases=svd", "--format", "json"]
        return untimed(results_of(cli("evaluate", "--data", ratings, *options)))[1]

    singles = [q_row(alpha) for alpha in ("0.9", "0.02", "1e-6")]
    assert q_row("0.9,0.02,1e-6") == min(singles, key=lambda row: row["validation_rmse"])


def test_repeats_are_the_mean_of_single_seeds(ratings):
    repeated = rlsvdpp.evaluate(ratings, seed=4, split={"repeats": 3})
    singles = np.array([rlsvdpp.evaluate(ratings, seed=seed).rmse for seed in (4, 5, 6)])
    assert repeated.rmse.tolist() == pytest.approx(singles.mean(axis=0))
    assert repeated.rmse_std.tolist() == pytest.approx(singles.std(axis=0, ddof=1))
    assert [row["rmse"] for row in repeated.attrs["folds"]] == singles.ravel().tolist()


def test_the_engines_agree_through_the_command(cli, ratings):
    fast, stock = (
        cli(
            "evaluate",
            "--data",
            ratings,
            "--set",
            f"engine={name}",
            "--jobs",
            2,
            "--format",
            "json",
        )
        for name in ("fast", "surprise")
    )
    assert json.loads(stock.stdout)["engine"] == "surprise"
    assert "0 reused" in stock.stderr
    for ours, theirs in zip(results_of(fast), results_of(stock), strict=True):
        assert ours["rmse"] == pytest.approx(theirs["rmse"], abs=1e-9)


def test_the_interval_has_the_width_that_users_not_ratings_imply():
    """Each user's 50 errors are all alike, so only 400 observations are independent."""
    random = np.random.default_rng(0)
    first = 1 + random.normal(0, 0.1, 400)
    second = first - random.normal(0.02, 0.05, 400)
    resamples = resample({"a": [50 * first], "b": [50 * second]}, [np.full(400, 50.0)], 0.5, 0)
    low, high = resamples.interval("a", "b")
    assert high - low == pytest.approx(2 * 1.96 * 0.05 / 2 / 400**0.5, rel=0.15)
    assert (low + high) / 2 == pytest.approx(first.mean() ** 0.5 - second.mean() ** 0.5, abs=3e-4)


@pytest.mark.parametrize(("effect", "seeds", "allowed"), [(0, 60, range(4)), (0.6, 5, [5])])
def test_the_verdict_claims_order_only_where_it_is_planted(effect, seeds, allowed):
    claims = 0
    for seed in range(seeds):
        frame = frame_of(small(seed, n_users=400, mean_count=30, order_effect=effect))
        claims += rlsvdpp.evaluate(frame, seed=seed).attrs["verdict"].startswith("Order helped")
    assert claims in allowed


@pytest.mark.parametrize(("kind", "history"), [("global-time", "train"), ("random", "filled")])
def test_a_users_bias_is_not_mistaken_for_order_in_sparse_data(kind, history):
    claims = 0
    for seed in range(20):
        random, users = np.random.default_rng(seed), np.repeat(np.arange(3000), 5)
        liking = 3 + random.normal(0, 0.8, 3000)[users] + random.normal(0, 0.6, len(users))
        frame = pd.DataFrame({"user": users, "rating": liking.round().clip(1, 5)})
        frame["item"], frame["time"] = random.integers(0, [[500], [10**7]], (2, len(users)))
        settings = {"bases": "svdpp", "split": {"kind": kind}, "history": history}
        results = rlsvdpp.evaluate(frame, corrections="q,offset,shuffled", **settings)
        claims += results.attrs["order_helped"]["svdpp"]
    assert claims <= 2


def test_alike_neighbouring_ids_are_not_mistaken_for_order():
    frame = frame_of(small(n_users=300, mean_count=30, order_effect=0.8))
    frame = frame.assign(item=frame.groupby("user").cumcount(), time=10**9)
    results = rlsvdpp.evaluate(frame, bases="svd", corrections="q,shuffled")
    assert results.gain_low[1] > 0
    assert results.attrs["verdict"].startswith("No evidence that order helped: the gain of RL-SVD")


def test_three_ratings_for_each_user_are_enough_for_a_time_split():
    frame = frame_of(small()).groupby("user").head(3)
    results = rlsvdpp.evaluate(frame, split={"kind": "user-time"})
    assert results.attrs["references"]["test_ratings"] == 60


def test_outputs_spare_a_data_set_and_expand_the_home_folder(cli, tmp_path, monkeypatch):
    (tmp_path / "data/ml-100k").mkdir(parents=True)
    path = write_csv(tmp_path / "data/ml-100k/u.data", small())
    assert (
        "is an input"
        in cli("evaluate", "--data", "ml-100k", "--predictions", path, status=2).stderr
    )
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    cli("evaluate", "--data", path, "--predictions=~/p.csv", "--work-dir=~/w")
    assert {child.name for child in (tmp_path / "home").iterdir()} == {"p.csv", "w"}


def test_the_report_says_when_a_model_loses_or_a_correction_harms(cli, ratings):
    bad = ["--set", "svd.init_std_dev=0.7", "--set", "svd.n_epochs=0", "--alpha", 1, "--gamma", 0.9]
    text = cli("evaluate", "--data", ratings, *bad).stdout
    assert "SVD lost to the plain mean." in text
    assert "RL-SVD++ made the base worse." in text


def test_a_run_folder_repeats_the_run_from_elsewhere(cli, ratings, tmp_path, monkeypatch):
    options = ["--data", "ratings.csv", "--seed", 3, "--set", "split.kind=user-time"]
    first = cli("evaluate", *options, "--set", "svd.lr_all=1e-5", "--format", "json")
    folder = Path(re.search("Run folder: (.*)", first.stderr)[1])
    assert json.loads((folder / "results.json").read_text()) == json.loads(first.stdout)
    assert json.loads((folder / "versions.json").read_text())["numpy"] == np.__version__
    assert json.loads(first.stdout)["data"]["checksum"] == small().checksum
    monkeypatch.chdir(folder)
    again = cli("evaluate", "-c", "config.yaml", "--work-dir", tmp_path / "new", "--format", "json")
    assert untimed(results_of(again)) == untimed(results_of(first))


def test_the_three_commands_share_fits(cli, ratings):
    stored = results_of(cli("train-svdpp", "--data", ratings, "--format", "json"))
    assert all(Path(row["path"]).is_file() and not row["reused"] for row in stored)
    learned = json.loads(cli("train-q", "--data", ratings, "--format", "json").stdout)
    assert [(row["path"], row["reused"]) for row in learned["models"]] == [
        (row["path"], True) for row in stored
    ]
    cells = [row["q"] for row in learned["results"] if row["base"] == "svd"]
    model = learned["models"][0]
    assert (len(cells), min(cells), max(cells)) == (25, model["q_min"], model["q_max"])
    assert model["negative_cells"] == sum(value < 0 for value in cells)
    run = cli("evaluate", "--data", ratings, "--format", "json")
    assert "0 new, 4 reused" in run.stderr
    assert results_of(run)[1]["validation_rmse"] == model["validation_rmse"]


@pytest.mark.parametrize(
    "change", ["seed=1", "svd.n_epochs=3", "split.test_fraction=0.3", "data.source=other.csv"]
)
def test_a_stale_fit_is_never_reused(cli, ratings, tmp_path, change):
    frame_of(small()).replace({"rating": {2: 1}}).to_csv("other.csv", index=False)
    command = [
        "train-svdpp",
        "--base",
        "svd",
        "--set",
        f"data.source={ratings}",
        "--format",
        "json",
    ]
    cli(*command)
    assert not results_of(cli(*command, "--set", change))[0]["reused"]


@pytest.mark.parametrize("damage", ["cut", "flip", "empty"])
def test_a_damaged_fit_is_refitted(cli, ratings, tmp_path, damage):
    first = cli("evaluate", "--data", ratings, "--format", "json")
    for path in tmp_path.glob("runs/fits/*.npz"):
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 1
        path.write_bytes({"cut": data[:-50], "flip": data, "empty": b""}[damage])
    again = cli("evaluate", "--data", ratings, "--format", "json")
    assert "is damaged" in again.stderr
    assert untimed(results_of(again)) == untimed(results_of(first))


def test_without_times_bases_run_and_a_correction_is_refused(cli):
    frame_of(small()).drop(columns="time").to_csv("r.csv", index=False)
    run = cli("evaluate", "--data", "r.csv", "--format", "json", "--predictions", "p.csv")
    assert [row["model"] for row in results_of(run)] == ["SVD", "SVD++"]
    assert "no time column" in run.stderr
    assert pd.read_csv("p.csv").time.isna().all()
    for asking in (["evaluate", "--alpha", 0.1], ["evaluate", "-c", "ml1m.yaml"], ["train-q"]):
        assert "needs the order" in cli(*asking, "--data", "r.csv", status=2).stderr


@pytest.mark.parametrize("scale", ["half stars", "0 to 10", "-10 to 10", "continuous"])
def test_other_scales_work(scale):
    frame = frame_of(small(n_users=600, order_effect=0.8))
    jitter = np.random.default_rng(0).random(len(frame))
    frame["rating"] = {
        "half stars": frame.rating - (jitter < 0.5) / 2,
        "0 to 10": (2.5 * (frame.rating - 1)).round(),
        "-10 to 10": 5 * (frame.rating - 3),
        "continuous": frame.rating + jitter,
    }[scale]
    results = rlsvdpp.evaluate(frame, corrections="q,trace", history="filled")
    assert results.rmse.min() < 0.93 * results.attrs["references"]["mean_rmse"]
    assert (results.gain_low[results.correction != "none"] > 0).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "svd.lr_all=9"], "SVD diverged"),
        (["--data", "absent.csv"], "absent.csv"),
        (["--config", "ml1n.yaml"], "Did you mean 'ml1m.yaml'?"),
        (["--set", "svdpp.n_factor=3"], "Did you mean 'svdpp.n_factors'?"),
        (["--set", "history=revealed"], "needs split.kind user-time or global-time"),
        (["--set", "grid={seed: [1, 2]}"], "only sweep runs"),
        (["--set", "data.separator=::"], "ratings.csv"),
        (["--set", "seed"], "--set takes KEY=VALUE"),
        (["--alpha", "2"], "q.alpha must be a number <= 1.0, not 2.0"),
        (["--predictions", "ratings.csv"], "is an input"),
        (["--predictions", "."], "is a folder"),
        (["--set", "data.test=ratings.csv", "--set", "split.kind=files"], "overlap"),
    ],
)
def test_bad_input_gets_one_clear_message(cli, ratings, arguments, message):
    run = cli("evaluate", "--data", ratings, *arguments, status=2)
    assert message in run.stderr.splitlines()[-1]
    assert run.stderr.count("Error:") == 1
    assert run.stdout == ""


def test_a_job_too_large_for_memory_is_refused_before_any_fit(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("rlsvdpp.runtime.machine.available_memory", lambda: 10**8)
    run = cli("evaluate", "--set", "svd.n_factors=10000", status=1)
    assert "GB of memory" in run.stderr
    assert not (tmp_path / "runs").exists()


def test_figures_are_drawn(cli, ratings, tmp_path):
    cli("evaluate", "--data", ratings, "--set", "bases=svdpp", "--plot")
    cli("sweep", "--data", ratings, "--set", "bases=svd", "--alpha", "1e-4,0.01,0.5", "--plot")
    names = ["rmse", "q-table-svdpp", "q-surface-svdpp", "sweep-svd"]
    names += ["sweep-svd-alpha", "sweep-svd-gamma"]
    figures = {path.name: path.read_bytes()[1:4] for path in tmp_path.glob("runs/*/*.png")}
    assert figures == dict.fromkeys([f"{name}.png" for name in names], b"PNG")
    for suffix, start in ((".pdf", b"%PDF"), (".svg", b"<?xm")):
        others = {path.stem: path.read_bytes()[:4] for path in tmp_path.glob(f"runs/*/*{suffix}")}
        assert others == dict.fromkeys(names, start)


def test_movielens_1m(real_data):
    results = rlsvdpp.evaluate(config="ml1m.yaml", data_dir=real_data).set_index("model")
    assert results.rmse["SVD"] == pytest.approx(0.874, abs=0.004)
    assert results.rmse["SVD++"] == pytest.approx(0.862, abs=0.004)
    for base in ("SVD", "SVD++"):
        assert 0.001 < results.gain_low[f"RL-{base}"] < results.gain[f"RL-{base}"] < 0.004
        assert results.gain[f"{base} shuffled"] < results.gain[f"RL-{base}"] / 2
