"""Models that are not ours, and the suite that every model passes."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import surprise
from builders import QUICK_BAYES, QUICK_SEQUENCE, frame_of, results_of, small, write_csv

import rlsvdpp
from rlsvdpp.config.registry import BASES, CORRECTIONS, built_in_class
from rlsvdpp.models.surprise_adapter import ALGORITHMS

PAGE = (Path(__file__).parents[1] / "docs/plugins.md").read_text()
EXAMPLES = dict(re.findall(r"```python\n# (\w+\.py)\n(.*?)```", PAGE, re.DOTALL))
QUICK = {"bayes": QUICK_BAYES, "sequence": QUICK_SEQUENCE}


@pytest.fixture
def evaluate(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_csv(tmp_path / "r.csv", small())

    def run(source, *options, status=0):
        Path("mine.py").write_text(source)
        command = ["evaluate", "--data", "r.csv", "--plugin", "mine.py", "--format", "json"]
        return cli(*command, *options, status=status)

    return run


def estimator(body):
    head = "import rlsvdpp\nclass Mine(rlsvdpp.Estimator):\n    def fit(self, train, context):\n"
    return f"{head}        {body}\n"


@pytest.mark.parametrize("name", BASES)
def test_every_built_in_model_passes_the_suite(name):
    task = "rating" if built_in_class(name).predicts_ratings else "ranking"
    rlsvdpp.check_model(name, task=task, **{name: QUICK.get(name, {})})


@pytest.mark.parametrize("name", CORRECTIONS)
def test_every_built_in_correction_passes_the_suite(name):
    rlsvdpp.check_model("svdpp", name)


def test_a_rating_models_lists_and_a_surprise_class_pass_the_suite():
    rlsvdpp.check_model("svdpp", "trace", task="ranking")
    rlsvdpp.check_model("KNNBaseline", "q")


def test_the_suite_catches_a_careless_model():
    class Unseeded(rlsvdpp.Estimator):
        def fit(self, train, context):
            return lambda pairs: np.random.default_rng().uniform(1, 5, len(pairs.users))

    class Peeking(rlsvdpp.Estimator):
        def fit(self, train, context):
            return lambda pairs: 1 + 4 / len(pairs.users)

    with pytest.raises(AssertionError, match="same seed"):
        rlsvdpp.check_model(Unseeded)
    with pytest.raises(AssertionError, match="depends on the other pairs"):
        rlsvdpp.check_model(Peeking)


def test_the_docs_model_gets_a_q_table_and_an_interval_and_is_refitted_after_an_edit(evaluate):
    source, options = (
        EXAMPLES["item_mean.py"],
        ["--set", "bases=ItemMean", "--predictions", "p.csv"],
    )
    base, q, *_ = results_of(evaluate(source, *options))
    scored = pd.read_csv("p.csv")
    train = pd.concat([frame_of(small()), scored]).drop_duplicates(["user", "item"], keep=False)
    by_item, mean = train.groupby("item").rating, train.rating.mean()
    expected = mean + (by_item.sum() - mean * by_item.size()) / (by_item.size() + 10)
    assert scored.ItemMean.tolist() == pytest.approx(expected[scored.item].tolist())
    assert q["model"] == "RL-ItemMean" and q["gain_low"] < q["gain"] < q["gain_high"]
    assert "0 new" in evaluate(source, *options).stderr
    edited = evaluate(source.replace("+ self.shrink", "+ 9 * self.shrink"), *options)
    assert "0 reused" in edited.stderr and results_of(edited)[0]["rmse"] != base["rmse"]


def test_stored_answers_spare_a_fit_and_an_edited_helper_does_not(evaluate):
    source = estimator("import helper; print('fitting'); return lambda pairs: helper.VALUE")
    Path("helper.py").write_text("VALUE = 3\n")
    first = evaluate(source, "--set", "bases=Mine")
    assert first.stderr.count("fitting") == 2
    assert "fitting" not in evaluate(source, "--set", "bases=Mine", "--alpha", 0.5).stderr
    Path("helper.py").write_text("VALUE = 2.25\n")
    del sys.modules["helper"]
    assert (
        results_of(evaluate(source, "--set", "bases=Mine"))[0]["rmse"]
        > results_of(first)[0]["rmse"]
    )
    del sys.modules["helper"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", "Mine raised ZeroDivisionError: division by zero (mine.py, line 4)"),
        ("return lambda pairs: pairs.users * float('nan')", "Mine returned NaN"),
        ("return lambda pairs: [3, 3]", "Mine returned the shape (2,)"),
        ("return None", "Mine's fit must return"),
        ("raise SystemExit", "Mine raised SystemExit"),
        ("return (", "The plug-in mine.py raised SyntaxError"),
    ],
)
def test_a_failing_plugin_is_named(evaluate, body, message):
    assert message in evaluate(estimator(body), "--set", "bases=Mine", status=2).stderr


def test_a_plugin_cannot_spoil_the_other_models_rows(evaluate):
    vandal = estimator("train.values[:] = 1; train.items[:] = 0; return lambda pairs: 3")
    together = results_of(evaluate(vandal, "--set", "bases=Mine,svd", "--jobs", 1))
    assert together[4]["rmse"] == rlsvdpp.evaluate("r.csv", bases="svd").rmse[0]


def test_a_config_or_model_file_imports_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    Path("trap.py").write_text("open('sprung', 'w')\nclass Trap: pass\n")
    for name in ("trap", "trap.Trap", "trap:Trap"):
        run = cli("evaluate", "--set", f"models.x.kind='{name}'", "--set", "bases=x", status=2)
        assert "needs --plugin" in run.stderr
    assert not Path("sprung").exists()


def test_an_entry_point_needs_no_option(cli, tmp_path, monkeypatch):
    (tmp_path / "installed_model.py").write_text(EXAMPLES["item_mean.py"])
    (folder := tmp_path / "mine-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (folder / "entry_points.txt").write_text(
        "[rlsvdpp.plugins]\nmeans = installed_model:ItemMean\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert (
        results_of(cli("evaluate", "--set", "bases=means", "--format", "json"))[0]["base"]
        == "means"
    )


def test_a_users_surprise_class_gives_the_same_in_other_processes(evaluate):
    source = """import surprise, numpy as np
class Mine(surprise.AlgoBase):
    def __init__(self, noise=0.1):
        super().__init__()
        self.noise = noise
    def estimate(self, u, i):
        return self.trainset.global_mean + np.random.normal(0, self.noise)
"""
    options = [source, "--set", "bases=Mine", "--set", "models.Mine.noise=[1, 0.01]"]
    serial, parallel = (evaluate(*options, "--jobs", n, "--work-dir", n) for n in (1, 2))
    assert [row["rmse"] for row in results_of(serial)] == [r["rmse"] for r in results_of(parallel)]
    assert results_of(serial)[0]["params"] == {"noise": 0.01}


def test_every_surprise_algorithm_runs_by_name():
    rows = rlsvdpp.evaluate(frame_of(small()), bases=list(ALGORITHMS), corrections="q", jobs=1)
    assert len(rows) == 2 * len(ALGORITHMS) == 22
    worst = rows[rows.rmse > 1.1 * rows.attrs["references"]["mean_rmse"]]
    assert set(worst.base) == {"NormalPredictor"}


@pytest.mark.parametrize("key", ["kk=5", "sim_options.userbased=false"])
def test_a_parameter_that_surprise_would_ignore_is_refused(cli, key):
    run = cli("evaluate", "--set", "bases=KNNBasic", "--set", f"models.KNNBasic.{key}", status=2)
    assert "Unknown config key" in run.stderr


@pytest.mark.parametrize("options", [{}, {"name": "pearson_baseline", "user_based": False}])
def test_knn_matches_stock_surprise_on_u1(real_data, options):
    files = [str(real_data / "ml-100k" / name) for name in ("u1.base", "u1.test")]
    data = surprise.Dataset.load_from_folds([files], surprise.Reader("ml-100k"))
    [(train, test)] = surprise.model_selection.PredefinedKFold().split(data)
    stock = (
        surprise.KNNBaseline(sim_options=dict(options), verbose=False).fit(train).test(test[::7])
    )
    models = {"knn": {"kind": "KNNBaseline", "sim_options": options}}
    rows = rlsvdpp.evaluate(
        files[0], test=files[1], bases="knn", corrections=[], models=models, predictions=True
    )
    ours = rows.attrs["predictions"].set_index(["user", "item"]).knn
    assert ours[[(p.uid, p.iid) for p in stock]].tolist() == pytest.approx([p.est for p in stock])


def test_saving_is_refused_before_any_fit(cli, tmp_path):
    run = cli("train", "--base", "KNNBasic", "--save", "m.npz", status=2)
    assert "KNNBasic cannot be saved" in run.stderr and not (tmp_path / "runs").exists()


def test_a_plugin_with_arrays_is_saved_and_needs_its_code_to_load(tmp_path):
    class Constant:
        def __init__(self, value):
            self.to_arrays, self.score = lambda: {"value": value}, lambda pairs: value

    class Median(rlsvdpp.Estimator):
        def fit(self, train, context):
            return Constant(np.median(train.values))

        @classmethod
        def restore(cls, arrays, train):
            return Constant(arrays["value"])

    frame = frame_of(small())
    rlsvdpp.fit(frame, base=Median).save(tmp_path / "m")
    assert set(rlsvdpp.load(tmp_path / "m", [Median]).predict(frame).prediction) == {
        frame.rating.median()
    }
    with pytest.raises(rlsvdpp.InputError, match="needs --plugin"):
        rlsvdpp.load(tmp_path / "m")


def test_a_correction_is_handed_no_held_out_rating_that_it_may_not_see():
    views = []

    class Spy(rlsvdpp.Correction):
        def fit(self, base, context):
            return lambda view: views.append(view) or 0

    settings = {"split": {"kind": "user-time"}, "history": "revealed", "bases": "biases"}
    rlsvdpp.evaluate(frame_of(small()), corrections=[Spy], **settings)
    assert any(
        len(v.history.values) > np.diff(v.base.train.starts)[v.queries.users[0]] for v in views
    )
    for view in views:
        assert set(view.history.users) <= set(view.queries.users[:1])
        held_out = view.history.times[np.diff(view.base.train.starts)[view.queries.users[0]] :]
        assert (held_out < view.queries.times.min()).all()


def test_the_docs_correction_is_tuned_and_finds_the_planted_effect(cli):
    Path("mine.py").write_text(EXAMPLES["last_residual.py"])
    options = [
        "--set",
        "corrections=LastResidual",
        "--set",
        "models.LastResidual.weight=[0, .2, 5]",
    ]
    run = cli("evaluate", "--plugin", "mine.py", "--set", "bases=biases", *options, "--format=json")
    _, row = json.loads(run.stdout)["results"]
    assert row["params"] == {"weight": 0.2} and row["gain_low"] > 0


def test_a_plugins_other_names_shadow_no_built_in(evaluate):
    rows = results_of(evaluate("from numpy.linalg import svd\ndef offset(): pass\n"))
    assert [row["rmse"] for row in rows] == rlsvdpp.evaluate("r.csv").rmse.tolist()


def test_none_mappings_and_keywords_reach_the_model():
    class Typed(rlsvdpp.Estimator):
        options: dict
        cap: float | None = 1.0

        def fit(self, train, context):
            return lambda pairs: self.cap or self.options["level"]

    class Loose(surprise.SVD):
        def __init__(self, **options):
            super().__init__(verbose=False, random_state=1)
            self.estimate = lambda user, item: options["level"]

    models = {"a": Typed(options={"level": 3}, cap=None), "b": {"kind": Loose, "level": 4}}
    rows = rlsvdpp.evaluate(frame_of(small()), bases="a,b", models=models, predictions=True)
    assert rows.attrs["predictions"][["a", "b"]].drop_duplicates().values.tolist() == [[3, 4]]
