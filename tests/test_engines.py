"""Stock Surprise is the oracle."""

import inspect

import numpy as np
import pytest
import surprise
from builders import crowded, frame_of, small
from surprise.model_selection import GridSearchCV, KFold, cross_validate

from rlsvdpp import FastSVD, FastSVDpp
from rlsvdpp.config.schema import SplitConfig
from rlsvdpp.datasets.ratings import Pairs
from rlsvdpp.datasets.splits import Fold, cut_test
from rlsvdpp.models.biases import fit_biases
from rlsvdpp.models.contract import Context
from rlsvdpp.models.svd import SVD, SVDpp, shuffled_visits
from rlsvdpp.models.trainset import surprise_trainset
from rlsvdpp.runtime.errors import DivergedError

EVERY = {"n_factors": 11, "n_epochs": 7, "init_mean": 0.05, "init_std_dev": 0.2, "random_state": 3}
EVERY |= {"lr_bu": 0.01, "lr_bi": 0.02, "lr_pu": 0.03, "lr_qi": 0.015}
EVERY |= {"reg_bu": 0.1, "reg_bi": 0.05, "reg_pu": 0.2, "reg_qi": 0.01}
CASES = [
    ("svd", {}),
    ("svd", EVERY),
    ("svd", {"biased": False, "lr_all": 0.02, "reg_all": 0.1}),
    ("svd", {"n_epochs": 0}),
    ("svdpp", {}),
    ("svdpp", EVERY | {"lr_yj": 0.04, "reg_yj": 0.3}),
    ("svdpp", {"lr_yj": 0.02, "reg_yj": 0.007}),  # Equal decays, unequal rates.
    ("svdpp", {"lr_yj": 0, "lr_pu": 0}),
    ("svdpp", {"reg_all": 0, "n_factors": 8}),
    ("svdpp", {"n_factors": 0}),
]
CLASSES = {
    "svd": (SVD, surprise.SVD, FastSVD),
    "svdpp": (SVDpp, surprise.SVDpp, FastSVDpp),
}


def quiet(*step):
    pass


def surprise_data(frame):
    return surprise.Dataset.load_from_df(frame[["user", "item", "rating"]], surprise.Reader())


def stock_scores(algorithm, pairs):
    codes = zip(pairs.users.tolist(), pairs.items.tolist(), strict=True)
    return [algorithm.predict(user, item, clip=False).est for user, item in codes]


@pytest.mark.parametrize(("base", "parameters"), CASES)
@pytest.mark.parametrize("engine", ["fast", "surprise"])
def test_both_engines_predict_as_stock_surprise_does(base, parameters, engine):
    section, stock, _ = CLASSES[base]
    train = crowded(0)
    users, items = np.mgrid[-1 : train.n_users, -1 : train.n_items].astype(np.int32)
    pairs = Pairs(users.ravel(), items.ravel(), None)
    oracle = stock(**{"random_state": 1} | parameters)
    oracle.fit(surprise_trainset(shuffled_visits(train, 1), quiet))
    expected = stock_scores(oracle, pairs)
    model = section(**parameters).fit(train, Context(1, engine=engine))
    assert model.score(pairs) == pytest.approx(expected, abs=1e-9)
    all_items = model.score_all_items(users[:, 0], None)
    assert all_items == pytest.approx(np.reshape(expected, users.shape)[:, 1:], abs=1e-9)


@pytest.mark.parametrize(("base", "parameters"), CASES)
def test_the_subclasses_match_inside_cross_validate(base, parameters):
    data = surprise_data(frame_of(crowded(1)))
    stock, fast = (
        cross_validate(kind(**{"random_state": 0} | parameters), data, cv=KFold(3, random_state=0))
        for kind in CLASSES[base][1:]
    )
    for measure in ("test_rmse", "test_mae"):
        assert fast[measure] == pytest.approx(stock[measure], abs=1e-9)


def test_the_subclasses_work_in_grid_search():
    data, grid = surprise_data(frame_of(small())), {"n_factors": [2, 9], "random_state": [0]}
    searches = [
        GridSearchCV(kind, grid, cv=KFold(2, random_state=0)) for kind in CLASSES["svdpp"][1:]
    ]
    for search in searches:
        search.fit(data)
    stock, fast = (search.cv_results["mean_test_rmse"] for search in searches)
    assert fast == pytest.approx(stock, abs=1e-9)


@pytest.mark.parametrize("base", CLASSES)
def test_a_trainset_that_repeats_an_item_is_still_exact(base):
    frame = frame_of(small())
    trainset = surprise_data(frame.iloc[[0, 0, 0, *range(len(frame))]]).build_full_trainset()
    stock, fast = (kind(random_state=0).fit(trainset) for kind in CLASSES[base][1:])
    assert fast.qi == pytest.approx(stock.qi, abs=1e-9)


@pytest.mark.parametrize("base", CLASSES)
def test_the_config_offers_each_of_surprises_parameters(base):
    section, stock, _ = CLASSES[base]
    theirs = set(inspect.signature(stock.__init__).parameters) - {
        "self",
        "verbose",
        "cache_ratings",
    }
    assert set(vars(section())) == theirs


@pytest.mark.parametrize("section", [SVD, SVDpp])
@pytest.mark.parametrize("engine", ["fast", "surprise"])
def test_a_diverged_fit_is_an_error(section, engine):
    with pytest.raises(DivergedError, match="lr_all"):
        section(lr_all=5).fit(small(), Context(engine=engine))


def test_biases_alone_are_surprises_baseline():
    split = cut_test(crowded(2), SplitConfig(), Fold(0))
    oracle = surprise.BaselineOnly(verbose=False)
    oracle.fit(surprise_trainset(shuffled_visits(split.train, 0), quiet))
    expected = stock_scores(oracle, split.queries)
    assert fit_biases(split.train).score(split.queries) == pytest.approx(expected, abs=1e-9)
