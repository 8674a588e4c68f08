"""How often the verdict claims that order helped, on SYNTHETIC ratings where it cannot."""

import numpy as np
import pandas as pd
from gains import PROTOCOLS
from measuring import show

import rlsvdpp
from rlsvdpp.datasets.synthetic import synthetic_clicks, synthetic_ratings

_SEEDS = range(100)


def _dense(seed: int) -> pd.DataFrame:
    ratings = synthetic_ratings(400, 200, 30, order_effect=0, seed=seed)
    columns = ratings.users, ratings.items, ratings.values, ratings.times
    return pd.DataFrame(dict(zip(("user", "item", "rating", "time"), columns, strict=True)))


def _sparse(seed: int) -> pd.DataFrame:
    """Strong user biases that the base cannot learn, so that any two ratings of a user help."""
    random, users = np.random.default_rng(seed), np.repeat(np.arange(3000), 5)
    liking = 3 + random.normal(0, 0.8, 3000)[users] + random.normal(0, 0.6, len(users))
    items, times = random.integers(0, [[500], [10**7]], (2, len(users)))
    ratings = liking.round().clip(1, 5)
    return pd.DataFrame({"user": users, "item": items, "rating": ratings, "time": times})


def _claims(frame: pd.DataFrame, seed: int, kind: str, history: str) -> bool:
    settings = {"seed": seed, "split": {"kind": kind}, "history": history}
    rows = rlsvdpp.evaluate(frame, bases="svdpp", corrections="q,offset,shuffled", **settings)
    return bool(rows.attrs["order_helped"]["svdpp"])


def without_an_effect() -> None:
    rows = [
        [
            *protocol,
            *(
                str(sum(_claims(draw(seed), seed, *protocol) for seed in _SEEDS))
                for draw in (_dense, _sparse)
            ),
        ]
        for protocol in [*PROTOCOLS, ("random", "filled")]
    ]
    headings = ["Split", "History", "30 ratings a user", "5 ratings a user"]
    show(f"False claims in {len(_SEEDS)} seeds of synthetic ratings", headings, rows, text=2)


def between_equals() -> None:
    """Four models that differ only in their random start."""
    rows = []
    for kind in ("svd", "svdpp"):
        models = {f"m{k}": {"kind": kind, "random_state": k} for k in range(4)}
        options = {"bases": list(models), "models": models, "corrections": []}
        row = [kind]
        for draw in (_dense, _sparse):
            found = (rlsvdpp.evaluate(draw(seed), seed=seed, **options) for seed in _SEEDS)
            row.append(str(sum(min(c["p"] for c in f.attrs["comparisons"]) < 0.05 for f in found)))
        rows.append(row)
    headings = ["Model", "30 ratings a user", "5 ratings a user"]
    show(f"Any difference claimed, in {len(_SEEDS)} seeds of synthetic ratings", headings, rows)


def in_lists(seeds: range = range(60)) -> None:
    claims = 0
    for seed in seeds:
        clicks = pd.DataFrame(synthetic_clicks(300, 100, 12, order_effect=0, seed=seed).columns())
        rows = rlsvdpp.evaluate(clicks, bases="sequence", seed=seed, split={"kind": "last"})
        claims += rows.attrs["order_helped"]["sequence"]
    show(
        "False claims of order in synthetic clicks",
        ["Seeds", "Claims"],
        [[str(len(seeds)), str(claims)]],
        0,
    )
