"""The compiled k-NN estimates, against stock Surprise's."""

import numpy as np
import pytest
import surprise
from builders import crowded, frame_of

from rlsvdpp.models.knn import KNN_TYPES, KnnEstimates

FRAME = frame_of(crowded(0))[["user", "item", "rating"]]
TRAINSET = surprise.Dataset.load_from_df(FRAME, surprise.Reader()).build_full_trainset()


@pytest.mark.parametrize("kind", KNN_TYPES)
@pytest.mark.parametrize("user_based", [True, False])
@pytest.mark.parametrize(
    ("name", "k", "min_k"),
    [
        ("msd", 3, 1),
        ("cosine", 1, 1),
        ("pearson", 5, 4),
        ("pearson_baseline", 40, 1),
        ("msd", 0, 1),
    ],
)
def test_every_pair_is_estimated_as_stock_does(kind, user_based, name, k, min_k):
    """Few ratings in common give many tied similarities."""
    options = {"name": name, "user_based": user_based}
    algorithm = kind(k=k, min_k=min_k, sim_options=options, verbose=False).fit(TRAINSET)
    users, items = np.mgrid[-1 : TRAINSET.n_users, -1 : TRAINSET.n_items].reshape(2, -1)
    raw_users = [*map(TRAINSET.to_raw_uid, TRAINSET.all_users()), "unknown"]
    raw_items = [*map(TRAINSET.to_raw_iid, TRAINSET.all_items()), "unknown"]
    pairs = zip(users, items, strict=True)
    expected = [algorithm.predict(raw_users[u], raw_items[i], clip=False).est for u, i in pairs]
    estimates = KnnEstimates(algorithm)(users.astype(np.int32), items.astype(np.int32))
    assert np.abs(estimates - expected).max() < 1e-9


def test_ids_out_of_range_are_refused():
    with pytest.raises(IndexError):
        KnnEstimates(surprise.KNNBasic(verbose=False).fit(TRAINSET))(*np.int32([[0], [999]]))
