import json
import random
from pathlib import Path

import pytest
from builders import small, write_csv

from rlsvdpp.config import Config, config_yaml, load_config
from rlsvdpp.config.loading import shipped_configs
from rlsvdpp.runner.plans import check_models
from rlsvdpp.runtime.errors import InputError

CLEAN = """\
data: {source: r.csv}
split:
  kind: user-time
  test_fraction: 0.25
seed: 10
bases: [svd, svdpp]
svdpp: {n_factors: 4}
q:
  alpha: [3e-6, 0.01]
  gamma: 0.5
"""


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides, encoding="utf-8"):
        (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
        check_models(config := load_config(tmp_path / "c.yaml", *overrides), {})
        return config

    return load


def test_values_paths_and_precedence(load, tmp_path):
    config = load(CLEAN, {"seed": 1, "svdpp.n_epochs": 2}, {"seed": 2})
    assert config.seed == 2
    assert dict(config.models) == {
        "q.alpha": (3e-6, 0.01),
        "q.gamma": 0.5,
        "svdpp.n_factors": 4,
        "svdpp.n_epochs": 2,
    }
    assert config.data.source == str(tmp_path / "r.csv")
    assert load("# nothing\n") == Config()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("data:", "\ufeffdata:"),
        ("kind: user-time", "Kind: User_Time"),
        ("[svd, svdpp]", "svd, svdpp"),
        ("svdpp: {", "SVD++: {"),
        ("seed: 10", "seed: 010"),
        ("seed: 10", "seed: '10'"),
        ("svdpp: {n_factors: 4}", "svdpp.n-factors: 4\nsvd:"),
        ("3e-6", "3E-06"),
    ],
)
def test_other_spellings_give_the_same_config(load, old, new):
    assert load(CLEAN.replace(old, new)) == load(CLEAN) == load(CLEAN, encoding="utf-16")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("splits: {}", "Unknown config key 'splits'. Did you mean 'split'?"),
        ("alpha: 1", "Did you mean 'q.alpha'?"),
        ("svd: {lr_yj: 1}", "Did you mean 'svdpp.lr_yj'?"),
        ("engine: fats", "engine cannot be 'fats'. Did you mean 'fast'?"),
        ("split: {test_fraction: 20}", "split.test_fraction must be a number < 1.0, not 20"),
        ("split: {test_fraction: '0,2'}", "split.test_fraction must be a number, not '0,2'"),
        ("q:\n  gamma: 0,5", "q.gamma must be a number < 1.0, not 5.0"),
        ("q: {alpha: .nan}", "q.alpha must be a number"),
        ("q: {alpha: []}", "at least one value"),
        ("svd: {lr_all: 1, lr_all.low: 1}", "lr_all has a value, so it cannot also hold"),
        ("ranking: {relevant: [4]}", "ranking.relevant must be a number or all"),
        ("seed: 1.5", "seed must be a whole number, not 1.5"),
        ("seed: 1\nseed: 2", "line 2: not valid YAML: the key 'seed' is given twice"),
        ("q.alpha: 1\nq: {Alpha: 0}", "'q.alpha' is given twice"),
        ("split:\n\tkind: kfold", "Indent with spaces"),
        ("split: kfold", "split must hold 'key: value' pairs"),
        ("data: {test: t.csv}", "set split.kind: files"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("seed: " + "[" * 5000, "deeper than the limit"),
        ("#" * 2_000_000, "larger than"),
        (
            "svd:\n n_factors: [&a0 [1]"
            + "".join(f", &a{k + 1} [*a{k}, *a{k}, *a{k}]" for k in range(60))
            + "]",
            "svd.n_factors takes a value, a list or a range",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_config_is_refused_by_name(load, text, message):
    with pytest.raises(InputError) as caught:
        load(text)
    assert message in str(caught.value)


@pytest.mark.parametrize("name", shipped_configs())
def test_shipped_configs_load_from_any_folder_and_round_trip(load, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load_config(name)
    assert load(config_yaml(config)) == config != Config()


def test_an_option_overrules_the_configs_grid(load):
    config = load("grid: {seed: [1, 2], svd.lr_all: [1e-3]}", {"seed": 5})
    assert config.grid == (("svd.lr_all", (1e-3,)),)


@pytest.mark.parametrize("target", ["c.yaml", "r.csv"])
def test_damaged_files_give_a_result_or_a_clear_error(cli, tmp_path, target):
    write_csv(tmp_path / "r.csv", small(n_users=15))
    Path("c.yaml").write_text(CLEAN)
    clean, draw, outcomes = Path(target).read_bytes(), random.Random(0), set()
    expected = json.loads(cli("evaluate", "-c", "c.yaml", "--format", "json").stdout)
    debris = [
        b"",
        b"\n",
        b"\r",
        b'"',
        b",",
        b";",
        b"\0",
        b"\xff",
        b"-",
        b"[",
        b"nan",
        b": ",
        b"e9",
        b"&",
    ]
    for _ in range(150):
        place = draw.randrange(len(clean))
        rest = clean[place + draw.choice([0, 0, 1, 3, len(clean)]) :]
        Path(target).write_bytes(clean[:place] + draw.choice(debris) + rest)
        run = cli("evaluate", "-c", "c.yaml", "--format", "json", status=None)
        outcomes.add(run.exit_code)
        if run.exit_code:
            assert run.stdout == "" and "Error: " in run.stderr
            continue
        found = json.loads(run.stdout)
        assert all(0 <= row["mae"] <= row["rmse"] + 1e-9 for row in found["results"])
        if target == "r.csv" and found["data"] == expected["data"]:
            assert found["results"][0]["rmse"] == expected["results"][0]["rmse"]
    assert outcomes == {0, 2}
