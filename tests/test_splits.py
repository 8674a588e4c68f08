import random
from collections import defaultdict

import numpy as np
import pytest
from builders import crowded, ratings_of, rows_of, small
from hypothesis import given, settings
from hypothesis import strategies as st

from rlsvdpp.config.schema import SplitConfig
from rlsvdpp.datasets.ratings import merged
from rlsvdpp.datasets.shuffling import shuffled_within_users
from rlsvdpp.datasets.splits import Fold, Parts, cut_test, folds_of, validation_parts
from rlsvdpp.runtime.errors import InputError

KINDS = ["random", "kfold", "user-time", "global-time"]
ids = st.sampled_from(["7", "007", "10", "9", "a", "张三"])
times = st.sampled_from([0, 1, 1.5, 2, -4e18, 4e18])
rows = st.lists(st.tuples(ids, ids, st.sampled_from([0.1, 0.2, 0.7, 3]), times), min_size=1)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(rows, st.booleans())
def test_order_and_repeats_match_a_naive_version_in_any_row_order(rows, timed):
    by_pair = defaultdict(list)
    for user, item, value, time in rows:
        by_pair[user, item].append((time * timed, value))
    expected = []
    for (user, item), seen in by_pair.items():
        is_rated = len({row[2] for row in rows}) > 1
        last = (max if is_rated else min)(time for time, _ in seen)
        mean = np.mean([value for time, value in seen if time == last])
        expected.append((user, item, pytest.approx(mean), last)[: 3 + timed])
    expected.sort(key=lambda row: (len(row[0]), row[0], row[3:], len(row[1]), row[1]))
    rows = [row[: 3 + timed] for row in rows]
    ratings = ratings_of(rows)
    assert rows_of(ratings.without_repeats()) == expected
    assert ratings.n_repeats == len(rows) - len(expected)
    shuffled = ratings_of(random.Random(0).sample(rows, len(rows)))
    assert shuffled.checksum == ratings.checksum
    assert shuffled.without_repeats().checksum == ratings.without_repeats().checksum


def test_order_holds_where_one_integer_cannot_hold_user_time_and_item():
    draw = np.random.default_rng(0)
    users, items = draw.integers(0, 70_000, (2, 200_000)).tolist()
    rows = list(zip(users, items, [1] * len(users), draw.integers(0, 2, len(users)) * 4e9))  # noqa: B905
    found = [(int(user), time, int(item)) for user, item, _, time in rows_of(ratings_of(rows))]
    assert found == sorted((user, time, item) for user, item, _, time in rows)


@pytest.mark.parametrize("kind", KINDS)
def test_the_parts_are_a_partition(kind):
    ratings, config = crowded(0), SplitConfig(kind=kind)
    split = cut_test(ratings, config, Fold(0))
    assert sorted(rows_of(split.train) + rows_of(split.held_out)) == sorted(rows_of(ratings))
    assert len(split.held_out) / len(ratings) == pytest.approx(0.2, abs=0.03)
    assert merged(split.train, split.held_out).checksum == ratings.checksum
    parts = validation_parts(split.train, config, 0)
    first, second = (set(rows_of(next(parts).held_out)) for _ in range(2))
    assert first and second and not first & second
    assert first | second <= set(rows_of(split.train))


def test_kfold_tests_every_rating_once_in_each_repeat():
    ratings, config = small(), SplitConfig(kind="kfold", folds=3, repeats=2)
    parts = [rows_of(cut_test(ratings, config, fold).held_out) for fold in folds_of(config, 5)]
    for repeat in (parts[:3], parts[3:]):
        assert sorted(row for part in repeat for row in part) == sorted(rows_of(ratings))
    assert parts[0] != parts[3]


def test_user_time_holds_out_each_users_last_ratings():
    rows = [("a", f"i{k}", 3, 10 - k) for k in range(10)] + [("b", "i1", 3, 99)]
    split = cut_test(ratings_of(rows), SplitConfig(kind="user-time"), Fold(0))
    assert rows_of(split.held_out) == [("a", "i1", 3, 9), ("a", "i0", 3, 10)]


def test_global_time_has_one_cut_off_and_the_future_deletes_nothing():
    rows = [("a", f"i{k}", 3, k) for k in range(9)] + [("a", "i0", 5, 20)]
    split = cut_test(ratings_of(rows), SplitConfig(kind="global-time", test_fraction=0.1), Fold(0))
    assert rows_of(split.train) == rows[:9]
    assert rows_of(split.held_out) == rows[9:]
    split = cut_test(crowded(1), SplitConfig(kind="global-time"), Fold(0))
    assert np.floor(split.train.times.max()) < np.floor(split.held_out.times.min())


@pytest.mark.parametrize(
    ("kind", "rows", "message"),
    [
        ("random", [("a", "x", 1, 0)], "leaves the test part empty"),
        ("user-time", [(k, "x", 1, k) for k in range(9)], "too few ratings each"),
        ("global-time", [(k, "x", 1, 5) for k in range(9)], "leaves the training part empty"),
        ("user-time", [(k, "x", 1) for k in range(9)], "no time column"),
    ],
)
def test_impossible_splits_are_refused(kind, rows, message):
    with pytest.raises(InputError, match=message):
        cut_test(ratings_of(rows), SplitConfig(kind=kind), Fold(0))


def test_overlapping_files_are_refused():
    train = ratings_of([("a", "x", 1, 0), ("b", "y", 2, 0)])
    test = ratings_of([("a", "y", 1, 1), ("b", "y", 5, 1), ("c", "y", 5, 1)])
    with pytest.raises(InputError, match=r"1 of the 3 test pairs.*user 'b' with item 'y'"):
        Parts(train, test).cut(SplitConfig(kind="files"), Fold(0))


def test_shuffling_is_uniform_and_keeps_users_apart():
    ratings = ratings_of([(user, item, 1, 0) for user in range(6000) for item in range(3)])
    order = shuffled_within_users(ratings, np.random.default_rng(0))
    assert (ratings.users[order] == ratings.users).all()
    orders, counts = np.unique(ratings.items[order].reshape(-1, 3), axis=0, return_counts=True)
    assert len(orders) == 6
    assert counts == pytest.approx([1000] * 6, rel=0.1)
