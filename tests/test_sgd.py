"""The compiled SGD loop, and the drop-in classes around it, against stock Surprise."""

import copy

import numpy as np
import pandas as pd
import pytest
import surprise
from builders import small
from surprise.model_selection import GridSearchCV, KFold

from rlsvdpp import FastSVD, FastSVDpp
from rlsvdpp.models.sgd import sgd_epochs
from rlsvdpp.models.svd import shuffled_visits
from rlsvdpp.models.trainset import surprise_trainset
from rlsvdpp.runtime.errors import DivergedError, InputError


@pytest.mark.parametrize("stock", [surprise.SVD, surprise.SVDpp])
def test_each_epoch_ends_as_a_stock_fit_of_that_length_does(stock):
    visits = shuffled_visits(small(), 0)
    trainset, paused = surprise_trainset(visits, lambda epoch: None), stock(n_epochs=3)
    epochs = sgd_epochs(paused, visits, visits.values.mean(), np.random.RandomState(0))
    for n_epochs, (pu, _, _) in zip([1, 2, 3], epochs, strict=True):
        oracle = stock(n_epochs=n_epochs, random_state=0).fit(trainset)
        assert pu[:, : oracle.n_factors] == pytest.approx(oracle.pu, abs=1e-9)
        for name in ("bu", "bi", "qi"):
            assert getattr(paused, name) == pytest.approx(getattr(oracle, name), abs=1e-9)


def test_a_diverged_epoch_is_not_handed_out():
    visits = shuffled_visits(small(), 0)
    with pytest.raises(DivergedError):
        next(sgd_epochs(surprise.SVD(lr_all=5), visits, 3, np.random.RandomState(0)))


PAIRS = [(surprise.SVD, FastSVD), (surprise.SVDpp, FastSVDpp)]


def data_of(rows):
    return surprise.Dataset.load_from_df(pd.DataFrame(rows), surprise.Reader())


def trainset():
    rows = [(u, i, 1 + (u * i) % 5) for u in range(100, 112) for i in range(10) if (u + i) % 3]
    return data_of(rows).build_full_trainset()


def estimates(algorithm):
    pairs = [(u, i, 0) for u in range(99, 112) for i in range(11)]
    together, singly = algorithm.test(iter(pairs)), [algorithm.predict(*pair) for pair in pairs]
    assert [p._replace(est=0) for p in together] == [p._replace(est=0) for p in singly]
    return [prediction.est for prediction in together + singly]


def backwards(train):
    train.all_ratings = lambda: reversed(list(surprise.Trainset.all_ratings(train)))


EDITS = {
    "look-ups": lambda train: [train.ur[key] for key in (276725, 12, -1, "raw", None)],
    "spare codes": lambda train: vars(train).update(n_users=15, n_items=14),
    "absent user": lambda train: train.ur[3].clear(),
    "lists": lambda train: train.ur.update({0: [[1, 5], [2, 1]]}),
    "own mean": lambda train: vars(train).update(_global_mean=2.0),
    "own order": backwards,
}


@pytest.mark.filterwarnings("ignore:invalid value")  # Surprise's 0 / 0 for a user with no items.
@pytest.mark.parametrize("kinds", PAIRS)
@pytest.mark.parametrize("edit", EDITS)
def test_an_unusual_trainset_gives_stock_predictions(kinds, edit):
    EDITS[edit](train := trainset())
    stock, fast = (estimates(kind(random_state=0).fit(train)) for kind in kinds)
    assert fast == pytest.approx(stock, abs=1e-9)


@pytest.mark.parametrize(("user", "item"), [(10**6, 0), (0, 10**6), (0, -1)])
def test_an_id_out_of_range_is_refused(user, item):
    (train := trainset()).ur[user].append((item, 3.0))
    with pytest.raises(InputError, match="inner id"):
        FastSVD().fit(train)


@pytest.mark.parametrize(
    "parameters",
    [
        {"biased": None},
        {"biased": "yes", "n_factors": np.int8(100), "lr_all": np.float32(0.01)},
        {"n_epochs": -1},
        {"n_factors": 2, "init_mean": [0, 0.1], "init_std_dev": 0},
        {"lr_all": 0.05, "reg_all": 30},
    ],
)
def test_odd_parameters_give_stock_predictions(parameters):
    stock, fast = (kind(random_state=0, **parameters).fit(trainset()) for kind in PAIRS[0])
    assert estimates(fast) == pytest.approx(estimates(stock), abs=1e-9)


def test_a_subclass_keeps_its_own_estimate():
    mine = type("Mine", (FastSVDpp,), {"estimate": lambda self, u, i: 2.5})
    assert set(estimates(mine().fit(trainset()))) == {2.5}


def test_edits_after_the_fit_count_as_in_stock():
    stock, fast = (kind(random_state=0).fit(trainset()) for kind in PAIRS[1])
    for algorithm in (stock, fast):
        estimates(algorithm)
        algorithm.yj[2] += 1
        algorithm.trainset.ur[0].pop()
    assert estimates(fast) == pytest.approx(estimates(stock), abs=1e-9)


@pytest.mark.parametrize("kind", [FastSVD, FastSVDpp])
def test_dumps_and_copies_predict_the_same(kind, tmp_path):
    expected = estimates(fitted := kind(random_state=0).fit(trainset()))
    surprise.dump.dump(str(tmp_path / "dump"), algo=fitted)
    assert estimates(surprise.dump.load(str(tmp_path / "dump"))[1]) == expected
    assert estimates(copy.deepcopy(fitted).fit(trainset())) == expected


@pytest.mark.filterwarnings("ignore:invalid value")  # The deviation of infinite errors.
@pytest.mark.parametrize("kind", [FastSVD, FastSVDpp])
def test_a_diverged_candidate_loses_even_where_the_top_rating_would_win(kind):
    data = data_of([(u, i, 5 - ((u * i) % 7 == 1)) for u in range(30) for i in range(10)])
    grid = {"lr_all": [50, 0], "init_std_dev": [1], "random_state": [0]}
    search = GridSearchCV(kind, grid, ["rmse", "mae", "fcp"], KFold(2, random_state=0))
    with pytest.warns(RuntimeWarning, match="diverged"):
        search.fit(data)
    assert search.best_index == {"rmse": 1, "mae": 1, "fcp": 1}


@pytest.mark.parametrize("split_lanes", [True, False])
@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        (0, {"lr_all": 0.02, "reg_all": 3}),
        (0, {"lr_pu": 0.01, "reg_pu": 100}),  # No scale can hold a decay of 0.
        (1, {"lr_yj": 0.02, "reg_yj": 0.007}),
        (1, {"reg_yj": 0.3}),
    ],
)
def test_wide_rows_match_stock_on_either_kind_of_processor(
    monkeypatch, split_lanes, kind, parameters
):
    monkeypatch.setattr("rlsvdpp.models.sgd.SPLIT_LANES", split_lanes)
    stock, fast = (
        each(n_factors=70, random_state=0, **parameters).fit(trainset()) for each in PAIRS[kind]
    )
    assert estimates(fast) == pytest.approx(estimates(stock), abs=1e-9)
