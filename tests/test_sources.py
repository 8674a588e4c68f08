"""Which ratings `data.source` and `data.test` name."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rlsvdpp.config import load_config
from rlsvdpp.datasets import download
from rlsvdpp.datasets.sources import load_ratings
from rlsvdpp.runtime.errors import InputError


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(download, "download_set", lambda *_: pytest.fail("nothing is missing"))
    folder = tmp_path / "data" / "ml-100k"
    folder.mkdir(parents=True)
    for name, count in {"u.data": 5, "u1.base": 3, "u1.test": 2}.items():
        (folder / name).write_text("".join(f"1\t{k}\t4\t900000000\n" for k in range(count)))
    (folder / "u.item").write_bytes('1|"Été" à Paris (1999)|x\n'.encode("latin-1"))

    def run(source, test=None, data_dir=folder.parent):
        settings = {"data.source": source, "data.test": test}
        settings["split.kind"] = "files" if test else "random"
        return load_ratings(load_config(None, settings).data, data_dir)

    return run


def test_a_known_set_in_any_letter_case(load):
    dataset = load("ML-100K")
    assert (dataset.name, len(dataset.ratings), dataset.test) == ("ml-100k", 5, None)
    assert dataset.titles() == {"1": '"Été" à Paris (1999)'}
    assert not dataset.synthetic


@pytest.mark.parametrize("test", ["ml-100k/u1.test", "u1.test"])
def test_files_of_a_known_set(load, test):
    dataset = load("ml-100k/u1.base", test)
    assert (dataset.name, len(dataset.ratings), len(dataset.test)) == ("ml-100k/u1.base", 3, 2)


def test_the_users_own_file_wins(load, tmp_path):
    (tmp_path / "u1.test").write_text("a,b,1,900000000\n")
    assert list(load("ml-100k/u1.base", "u1.test").test.user_ids) == ["a"]
    dataset = load("u1.test")
    assert (dataset.name, dataset.titles()) == ("u1.test", {})


def test_the_demo_is_labelled_synthetic(load):
    dataset = load("demo")
    assert dataset.synthetic and dataset.name == "synthetic demo"


def test_misspelt_names_get_a_suggestion(load):
    with pytest.raises(InputError, match="Did you mean 'ml-100k'"):
        load("ml-100")
    with pytest.raises(InputError, match=r"Did you mean 'u1\.base'"):
        load("ml-100k/u1.bas")


def test_a_test_file_needs_times_if_the_training_file_has_them(load, tmp_path):
    (tmp_path / "test.csv").write_text("a,b,1\n")
    with pytest.raises(InputError, match=r"data\.columns\.time=none"):
        load("ml-100k", "test.csv")


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("ml-100k", (100_000, 943, 1682)),
        ("ml-1m", (1_000_209, 6040, 3706)),
        ("ml-latest-small", (100_836, 610, 9724)),
    ],
)
def test_real_sets(load, real_data, name, counts):
    dataset = load(name, data_dir=real_data)
    ratings, titles = dataset.ratings, dataset.titles()
    assert (len(ratings), ratings.n_users, ratings.n_items) == counts
    assert ratings.times.min() > 8e8
    assert titles.keys() >= set(ratings.item_ids)
    assert any("é" in title for title in titles.values())


def from_frame(frame, test=None, **data):
    return load_ratings(
        load_config(None, {"data": data}).data, Path(), frame=frame, test_frame=test
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_k_core_is_what_naive_peeling_leaves(seed):
    rows = np.random.default_rng(seed).integers(0, 40, (220, 2)).astype(str).tolist()
    pairs = set(map(tuple, rows))
    for _ in rows:
        users, items = Counter(u for u, _ in pairs), Counter(i for _, i in pairs)
        pairs = {(u, i) for u, i in pairs if users[u] >= 4 and items[i] >= 3}
    frame = pd.DataFrame(rows, columns=["user", "item"])
    core = from_frame(frame, min_ratings={"user": 4, "item": 3}).ratings
    kept = zip(core.user_ids[core.users], core.item_ids[core.items], strict=True)
    assert sorted(kept) == sorted(tuple(row) for row in rows if tuple(row) in pairs)
    assert 0 < len(core) < len(rows)
    with pytest.raises(InputError, match=r"Nothing is left.*data\.min_ratings"):
        from_frame(frame, min_ratings={"user": 9, "item": 9})


def test_titles_beside_the_ids_or_in_a_file(load, tmp_path):
    frame = pd.DataFrame({"user": [1, 2, 1], "item": [7, 7, 8], "rating": [1, 2, 3]})
    titled = frame.assign(title=["Up", "Up", "Heat"])
    titled.to_csv("r.csv")
    assert load("r.csv").titles() == from_frame(titled).titles() == {"7": "Up", "8": "Heat"}
    assert from_frame(frame.assign(title=["Great!", "Dull", "So-so"])).titles() == {}
    assert from_frame(frame.assign(name="Ann")).titles() == {}
    Path("titles.csv").write_text("id,title\n7.0,Alien\n9.0,Big\n")
    assert from_frame(titled, titles="titles.csv").titles() == {"7": "Alien"}
    with pytest.raises(InputError, match="none of the items"):
        from_frame(frame.assign(item=1), titles="titles.csv")


def test_a_test_part_needs_ratings_if_the_training_part_has_them():
    frame = pd.DataFrame({"user": [1, 2], "item": 7, "rating": [1, 2]})
    with pytest.raises(InputError, match=r"data\.columns\.rating=none"):
        from_frame(frame, frame[["user", "item"]])


def test_columns_that_could_be_the_time_are_named():
    frame = pd.DataFrame({"user": [1], "item": 7, "rating": 1, "order_id": 10**9, "pages": 300})
    frame = frame.assign(date_added="Sat Apr 02 18:44:18 -0700 2011", seen=9 * 10**8)
    assert re.findall("'(.*?)'", from_frame(frame).time_advice) == ["date_added", "seen"]
