"""Paired tests, several data sets, slices, outside files and run folders."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from builders import crowded, frame_of, results_of, small, write_csv
from scipy import stats

import rlsvdpp
from rlsvdpp.evaluation.bootstrap import holm, resample

PLAIN = {"corrections": []}


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize("n", [12, 500])
def test_a_p_value_is_the_paired_t_tests(n):
    first, second = np.random.default_rng(n).normal([[5], [5 + 3 / n**0.5]], 1, (2, n))
    resamples = resample({"a": [first], "b": [second]}, [np.ones(n)], 1.0, 0)
    *_, found = resamples.test("a", "b", first.mean() - second.mean())
    assert stats.norm.isf(found / 2) == pytest.approx(
        stats.norm.isf(stats.ttest_rel(first, second).pvalue / 2), rel=0.06
    )


def test_equally_good_models_are_seldom_told_apart_and_a_worse_one_is():
    models = {f"m{k}": {"kind": "svd", "n_factors": 10, "random_state": k} for k in range(4)}
    claims = 0
    for seed in range(60):
        frame = frame_of(small(seed, n_users=150))
        rows = rlsvdpp.evaluate(frame, bases=list(models), models=models, seed=seed, **PLAIN)
        claims += any(each["p"] < 0.05 for each in rows.attrs["comparisons"])
    assert claims <= 6
    models["m3"]["init_std_dev"] = 0.7
    rows = rlsvdpp.evaluate(frame, bases=list(models), models=models, **PLAIN)
    assert (rows.best | rows.tied).tolist() == [True, True, True, False]
    last = rows.attrs["comparisons"][-1]
    assert (last["model"], last["versus"], last["metric"]) == ("m2", "m3", "rmse")
    assert last["low"] < last["difference"] == rows.rmse[2] - rows.rmse[3] < last["high"] < 0


def test_luck_with_items_is_not_taken_for_a_difference():
    class Noisy(rlsvdpp.Estimator):
        stream: int

        def fit(self, train, context):
            noise = np.random.default_rng([context.seed, self.stream]).normal(
                0, 0.3, train.n_items + 1
            )
            return lambda pairs: 3.5 + noise[pairs.items]

    frame, models = (
        frame_of(small(n_users=600, n_items=300)),
        {"a": Noisy(stream=0), "b": Noisy(stream=1)},
    )
    found = (
        rlsvdpp.evaluate(frame, bases="a,b", models=models, seed=k, **PLAIN) for k in range(40)
    )
    assert sum(rows.attrs["comparisons"][0]["p"] < 0.05 for rows in found) <= 4


def test_several_data_sets_give_one_table_and_other_commands_refuse_them(cli, tmp_path):
    paths = [write_csv(tmp_path / f"{k}.csv", small(k)) for k in (0, 1)]
    both = ["--data", paths[0], "--data", paths[1]]
    found = json.loads(cli("evaluate", *both, "--format", "json").stdout)
    for k, path in enumerate(paths):
        own = [row["rmse"] for row in found["results"] if row["data"] == path.name]
        assert own == rlsvdpp.evaluate(path).rmse.tolist()
        assert found["data"][k]["checksum"] == small(k).checksum
    [config] = tmp_path.glob("runs/*/config.yaml")
    assert cli("evaluate", "-c", config).stdout.splitlines()[1].split() == [
        "Model",
        "0.csv",
        "1.csv",
    ]
    named = rlsvdpp.evaluate({"a": frame_of(small(0)), "b": paths[1]})
    assert named.rmse.tolist() == [row["rmse"] for row in found["results"]]
    for command in ("train", "train-q", "sweep", "bandit-sim"):
        assert "only evaluate takes several" in cli(command, *both, status=2).stderr


def test_slices_follow_from_the_predictions():
    kinds = ["popularity", "activity", "rating", "known"]
    rows = rlsvdpp.evaluate(frame_of(crowded(0)), slices=kinds, predictions=True, bases="svd")
    scored, slices = rows.attrs["predictions"], pd.DataFrame(rows.attrs["slices"])
    slices = slices[slices.model == "SVD"].set_index(["slice", "value"]).sort_index()
    errors = (scored.svd - scored.rating) ** 2
    assert slices.rmse["rating"].tolist() == pytest.approx(
        (errors.groupby(scored.rating).mean() ** 0.5).tolist()
    )
    for kind in kinds:
        assert (slices.rmse[kind] ** 2) @ slices["count"][kind] == pytest.approx(errors.sum())
    train = pd.concat([frame_of(crowded(0)), scored]).drop_duplicates(["user", "item"], keep=False)
    new_item = ~scored.item.isin(train.item) & scored.user.isin(train.user)
    assert slices.rmse["known", "new item"] == pytest.approx(errors[new_item].mean() ** 0.5)
    counts = train.item.value_counts()
    head = scored.item.map(counts) > counts[train.item].quantile(2 / 3)
    assert slices.rmse["popularity", "head"] == pytest.approx(errors[head].mean() ** 0.5)


def test_an_outside_file_is_scored_on_the_exported_rows(cli, tmp_path):
    data = ["--data", write_csv(tmp_path / "r.csv", small())]
    cli("split", *data, "--out", "parts")
    train, validation, test = (
        pd.read_csv(f"parts/{n}.csv") for n in ("train", "validation", "test")
    )
    assert len(pd.concat([train, validation, test]).merge(frame_of(small()))) == len(small())
    theirs = test.assign(est=pd.concat([train, validation]).rating.mean()).sample(
        frac=1, random_state=0
    )
    theirs.set_axis(["uid", "iid", "r_ui", "time", "est"], axis=1).to_csv("theirs.csv", index=False)
    found = json.loads(
        cli("evaluate", *data, "--outside", "mean=theirs.csv", "--format=json").stdout
    )
    assert found["results"][-1]["rmse"] == pytest.approx(found["references"]["mean_rmse"])
    assert found["comparisons"][-1]["versus"] == "mean"
    bad = {
        "misses 1 of": theirs[1:],
        "repeats 1 of": pd.concat([theirs, theirs[:1]]),
        "themselves": test,
    }
    for message, rows in bad.items():
        rows.to_csv("theirs.csv", index=False)
        assert message in cli("evaluate", *data, "--outside", "x=theirs.csv", status=2).stderr


@pytest.mark.parametrize(
    "command",
    ["evaluate --predictions out/../r.csv", "train-q --save out/../r.csv", "split --out ."],
)
def test_no_output_replaces_the_ratings(cli, tmp_path, command):
    name = "test.csv" if "split" in command else "r.csv"
    before = write_csv(tmp_path / name, small()).read_bytes()
    assert "is an input" in cli(*command.split(), "--data", name, status=2).stderr
    with pytest.raises(rlsvdpp.InputError, match="is an input"):
        rlsvdpp.fit(name).save(f"out/../{name}")
    assert Path(name).read_bytes() == before


def test_a_runs_name_is_not_taken_for_part_of_its_command(cli):
    cli("train", "--base", "biases", "--correction", "none", "--name", "svdpp-x")
    assert rlsvdpp.runs().command.tolist() == ["train"]
    assert len(rlsvdpp.runs("svdpp-x")) == 1


def test_runs_are_listed_and_compared_with_those_of_the_first_release(cli, tmp_path):
    rows = results_of(
        cli("evaluate", "--name", "My run", "--set", "svd.n_epochs=3", "--format=json")
    )
    cli("evaluate", "--name", "My run", "--set", "bases=nothing", status=2)
    for old in (Path(__file__).parent / "fixtures/v1-runs").iterdir():
        shutil.copytree(old, tmp_path / "runs" / old.name)
    listed = rlsvdpp.runs().set_index("command")
    assert sorted(listed.index) == ["bandit-sim", "evaluate", "evaluate", "sweep", "train-q"]
    [old] = (name for name in listed.name["evaluate"] if name != "My-run")
    found = json.loads(cli("runs", "My run", old, "--format", "json").stdout)
    assert [row["rmse"] for row in found["results"][:8]] == [row["rmse"] for row in rows]
    assert found["differences"]["svd.n_epochs"] == ["3", None]
    assert "RL-SVD++" in cli("runs", *listed.folder).stdout
    assert "no run named" in cli("runs", "absent", status=2).stderr


@pytest.mark.parametrize("command", ["evaluate", "sweep", "train-q", "bandit-sim"])
def test_a_run_folder_of_the_first_release_repeats_its_run(cli, command):
    """Made from the synthetic demo. Never regenerate these: they stand for users' folders."""
    [folder] = (Path(__file__).parent / "fixtures/v1-runs").glob(f"*-{command}-*")
    before = json.loads((folder / "results.json").read_text())["results"]
    after = results_of(cli(command, "--config", folder / "config.yaml", "--format", "json"))
    for old, new in zip(before, after, strict=True):
        kept = {k: v for k, v in old.items() if k != "fit_seconds" and v is not None}
        assert {key: new[key] for key in kept} == pytest.approx(kept, abs=1e-9)


def test_a_file_name_that_is_not_utf_8_costs_no_result(cli, tmp_path):
    path = write_csv(tmp_path / "caf\udce9.csv", small())
    assert len(results_of(cli("evaluate", "--data", path, "--format", "json"))) == 8
    cli("train-q", "--data", path, "--save", "m\udce9")
    assert "Validation" in cli("sweep", "--data", path).stdout
    assert len(results_of(cli("runs", "--format", "json"))) == 3


def test_files_take_the_names_that_they_are_given_and_a_repeated_one_runs_once(tmp_path):
    a, b = (write_csv(tmp_path / f"{seed}.csv", small(seed)) for seed in (0, 1))
    settings = {"bases": "biases", "corrections": []}
    assert rlsvdpp.evaluate({"old": a, "new": b}, **settings).data.tolist() == ["old", "new"]
    assert rlsvdpp.evaluate([a, b, a], **settings).data.tolist() == ["0.csv", "1.csv"]
    with pytest.raises(rlsvdpp.InputError, match="cannot be combined"):
        rlsvdpp.evaluate(pd.read_csv(a), data={"source": b})


def test_runs_of_one_second_keep_their_name_and_an_infinite_setting_is_valid_json(cli, monkeypatch):
    monkeypatch.setattr(
        "rlsvdpp.runner.runs.time", SimpleNamespace(strftime=lambda _: "20270101-120000")
    )
    model = ["--set", "bases=BaselineOnly", "--set", "corrections=[]", "--format", "json"]
    for value in ("1", ".inf"):
        setting = f"models.BaselineOnly.bsl_options.reg_u={value}"
        cli("evaluate", "--data", write_csv(Path("r.csv"), small()), *model, "--set", setting)
    assert rlsvdpp.runs().name.tolist() == ["r.csv", "r.csv"]
    assert rlsvdpp.runs("r.csv").params.tolist() == [{"bsl_options.reg_u": "inf"}]
