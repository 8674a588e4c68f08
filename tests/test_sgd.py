"""The compiled SGD loop, and the drop-in classes around it, against stock Surprise."""

import numpy as np
import pytest
import surprise
from builders import small

from rlsvdpp.models.sgd import sgd_epochs
from rlsvdpp.models.svd import shuffled_visits, surprise_trainset
from rlsvdpp.runtime.errors import DivergedError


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
