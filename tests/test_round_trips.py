"""What one command writes, or another program rewrites, means the same to the next command."""

import json
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from builders import frame_of, results_of, small, start, untimed

import rlsvdpp


@pytest.fixture
def frame():
    """Users and items with plain numbers, from 1, so that many ids are both."""
    return frame_of(small()).replace({"user": "^u", "item": "^i"}, "", regex=True)


def predictions(cli, pairs, *options, status=0):
    Path("pairs.csv").write_text(pairs)
    run = cli(
        "predict", "--model", "m.npz", "pairs.csv", "--format", "json", *options, status=status
    )
    return run.stderr if status else [row["prediction"] for row in results_of(run)]


def test_recommendations_with_escaped_ids_can_be_predicted(cli, frame):
    frame.assign(user="-u" + frame.user, item="@" + frame.item).to_csv("r.csv", index=False)
    cli("train-q", "--data", "r.csv", "--all-data", "--save", "m.npz")
    listed = cli(
        "recommend", "--model", "m.npz", "--user", " '-u1 ", "-n", 3, "--order=rating"
    ).stdout
    assert "'@" in listed
    exact = results_of(
        cli("recommend", "--model", "m.npz", "--user=-u1", "-n3", "--order=rating", "--format=json")
    )
    assert predictions(cli, listed) == pytest.approx([row["score"] for row in exact])


@pytest.mark.parametrize("floats_in_training", [False, True])
def test_whole_ids_that_pandas_wrote_as_floats_are_the_same_ids(cli, frame, floats_in_training):
    floats = frame.astype({"user": float, "item": float})
    files = ["--data", "r.csv", "--set", "data.test=t.csv", "--set", "split.kind=files"]
    found = []
    for train, test in [(frame, frame), (floats, frame) if floats_in_training else (frame, floats)]:
        train[train.index % 5 > 0].to_csv("r.csv", index=False)
        test[::5].to_csv("t.csv", index=False)
        rows = untimed(results_of(cli("evaluate", *files, "--format", "json")))
        cli("train-q", "--data", "r.csv", "--all-data", "--save", "m.npz")
        found.append((rows, predictions(cli, Path("t.csv").read_text())))
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("layout", "advice", "doubtful", "plain"),
    [
        (["item", "user", "rating"], "{user: 1, item: 0}", "3,7\n", "user,item\n7,3\n"),
        (["user", "rating", "item"], None, "7,4,3\n", "7,3\n"),
    ],
)
def test_pairs_laid_out_like_unusual_ratings_are_not_misread(
    cli, frame, layout, advice, doubtful, plain
):
    frame[layout].to_csv("r.csv", index=False, header=False)
    columns = ["--set", f"data.columns={ {role: k for k, role in enumerate(layout)} }"]
    cli("train-svdpp", "--data", "r.csv", *columns, "--all-data", "--save", "m.npz")
    if advice:
        assert advice in predictions(cli, doubtful, status=2)
    else:
        assert predictions(cli, doubtful) == predictions(cli, plain)
    assert predictions(cli, doubtful, *columns) == predictions(cli, plain)


def test_two_frames_may_spell_whole_ids_differently(frame):
    train, test = frame[frame.index % 5 > 0], frame[::5]
    plain, floats = (
        rlsvdpp.evaluate(train, test=part) for part in (test, test.assign(user=test.user + ".0"))
    )
    assert plain.rmse.equals(floats.rmse)


def test_fit_takes_the_configs_correction(frame, tmp_path):
    (tmp_path / "my.yaml").write_text("corrections: [trace]\n")
    assert rlsvdpp.fit(frame, tmp_path / "my.yaml").correction == "trace"


def test_an_index_before_the_pairs_is_not_read_as_the_user(cli, frame):
    rlsvdpp.fit(frame).save("m.npz")
    indexed = frame[["user", "item"]].head(20).to_csv(header=False)
    assert "{user: _, item: _, time: _}" in predictions(cli, indexed, status=2)


def test_a_trace_ranks_as_it_predicts():
    generous = frame_of(small(n_users=400))
    generous["rating"] = (generous.rating + 1).clip(1, 5)  # Many base scores pass the top.
    model = rlsvdpp.fit(generous, correction="trace", svdpp={"lr_all": 0.03})
    listed = model.recommend(n=50, order="rating")
    predicted = model.predict(listed[["user", "item"]]).prediction
    assert listed.score.max() > 5
    assert listed.score.clip(1, 5).tolist() == pytest.approx(predicted.tolist())


def test_train_q_learns_the_configs_correction_and_its_folder_repeats_it(cli, frame):
    frame.to_csv("r.csv", index=False)
    first = cli("train-q", "--data", "r.csv", "--correction", "trace", "--format", "json")
    [config] = Path("runs").glob("*/config.yaml")
    assert results_of(cli("train-q", "--config", config, "--format", "json")) == results_of(first)
    assert json.loads(first.stdout)["models"][0]["correction"] == "trace"


def test_train_q_reads_a_piped_config(tmp_path):
    command = ["train-q", "--config", "/dev/stdin", "--format", "json"]
    process = start(*command, cwd=tmp_path, stdin=subprocess.PIPE)
    out, errors = process.communicate("bases: [svd]\ncorrections: [trace]\n", timeout=240)
    assert process.returncode == 0, errors
    assert [model["model"] for model in json.loads(out)["models"]] == ["SVD trace"]


@pytest.mark.parametrize("command", ["train-q --save", "evaluate --predictions"])
@pytest.mark.parametrize(("target", "reason"), [("my.yaml", "is an input"), ("-", "/dev/stdout")])
def test_an_output_does_not_replace_the_config(cli, command, target, reason):
    Path("my.yaml").write_text("seed: 1\n")
    assert reason in cli(*command.split(), target, "--config", "my.yaml", status=2).stderr
    assert Path("my.yaml").read_text() == "seed: 1\n"


def test_predictions_named_gz_are_compressed(cli):
    for name in ("p.csv", "p.csv.gz"):
        cli("evaluate", "--predictions", name)
    assert pd.read_csv("p.csv.gz").equals(pd.read_csv("p.csv"))


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda frame: rlsvdpp.evaluate(frame, {"seed": 1}), "as keywords"),
        (lambda frame: rlsvdpp.bandit_sim(frame), "as keywords"),
        (lambda frame: rlsvdpp.evaluate(frame.values), "not ndarray"),
        (lambda frame: rlsvdpp.evaluate(frame, q={"alpha": "0,001"}), "write 0.001"),
        (lambda frame: rlsvdpp.fit(frame).recommend(1, 2.0), "whole number"),
        (lambda frame: rlsvdpp.fit(frame).recommend(frame[["user"]]), "one column"),
        (lambda frame: rlsvdpp.fit(frame).save("."), "is a folder"),
        (lambda frame: rlsvdpp.load(None), "name of a file"),
        (
            lambda frame: rlsvdpp.evaluate(frame.assign(time=0), split={"kind": "user-time"}),
            "share one time",
        ),
    ],
)
def test_a_slip_in_the_api_is_named(frame, call, reason):
    with pytest.raises(rlsvdpp.InputError, match=reason):
        call(frame)


@pytest.mark.parametrize(("alphas", "at_edge"), [([1e-6, 1e-5], True), ([1e-3, 1], False)])
def test_the_report_says_when_the_largest_alpha_won(alphas, at_edge):
    rows = rlsvdpp.evaluate(bases="svdpp", q={"alpha": alphas})
    assert any("largest α" in note for note in rows.attrs["notes"]) == at_edge
