"""The tests that every model must pass, built in or plugged in. They run on synthetic ratings."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlsvdpp.api import frames
from rlsvdpp.datasets.synthetic import synthetic_ratings
from rlsvdpp.runtime.errors import InputError


def check_model(base: Any = "biases", correction: Any = None, **settings: Any) -> None:
    """Raise AssertionError unless the model is fit to compare.

    `base` and `correction` are names, classes or estimators, and `settings` are keywords of
    `evaluate`, such as `task="ranking"` for a model that only ranks.
    """
    train, test = _parts()
    options = {"bases": [base], "corrections": [correction] if correction else [], **settings}
    ranking = settings.get("task") == "ranking"
    options |= {"ranking": {"relevant": "all"}} if ranking else {}

    def answers(train: pd.DataFrame, test: pd.DataFrame, **more: Any) -> pd.DataFrame:
        rows = frames.evaluate(train, test=test, predictions=True, **options | more)
        return pd.DataFrame(rows.attrs["predictions"]).drop(columns="rating", errors="ignore")

    def require(same: Any, problem: str) -> None:
        if not same:
            raise AssertionError(problem)

    first = answers(train, test, jobs=2)
    require(first.equals(answers(train, test, jobs=1)), "The same seed gave other answers.")
    shuffled = (part.sample(frac=1, random_state=0) for part in (train, test))
    require(first.equals(answers(*shuffled)), "The order of the rows changed the answers.")
    others = test.assign(rating=6 - test.rating)
    if ranking:  # Other items, which no list of these users could have held.
        others["item"] = "other " + others.item
    require(first.equals(answers(train, others)), "Held-out rows changed the answers.")
    require(first.user.eq("new user").any(), "An unknown user got no answer.")

    one = {key: value for key, value in options.items() if key not in ("bases", "corrections")}
    try:
        model = frames.fit(train, base=base, correction=correction, **one)
    except InputError as error:
        if correction and "is a control" in str(error):
            return
        raise
    lists = model.recommend()
    require(lists.merge(train, on=["user", "item"]).empty, "A list holds an item already seen.")
    alone = model.recommend(lists.user.iloc[-1]).item.tolist()
    require(alone == lists.item[-len(alone) :].tolist(), "A list depends on the other users.")
    if not ranking:
        together, few = model.predict(test).prediction, model.predict(test[::9]).prediction
        require(np.allclose(together[::9], few), "A prediction depends on the other pairs.")
    with tempfile.TemporaryDirectory() as folder:
        try:
            model.save(Path(folder, "model.npz"))
        except InputError as error:
            if "cannot be saved" in str(error):
                return
            raise
        given = [each for each in (base, correction) if not isinstance(each, str | None)]
        classes = [each if isinstance(each, type) else type(each) for each in given]
        loaded = frames.load(Path(folder, "model.npz"), [*settings.get("plugins", []), *classes])
    require(loaded.recommend().equals(lists), "The saved model gives other lists.")
    same = ranking or loaded.predict(test).equals(model.predict(test))
    require(same, "The saved model gives other predictions.")


def _parts() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each user's last rows are the test part, with an unknown user and an unknown item."""
    rows = pd.DataFrame(synthetic_ratings(n_users=80, n_items=60, mean_count=20).columns())
    last = rows.groupby("user").tail(2)
    strangers = last[:2].assign(user=["new user", last.user.iloc[0]], item=["i1", "new item"])
    test = pd.concat([last, strangers.assign(time=last.time.iloc[1])], ignore_index=True)
    return rows.drop(last.index), test
