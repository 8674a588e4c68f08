"""The Python API: the commands' work, from and to pandas DataFrames.

The functions take `ratings` as a DataFrame, a file or a MovieLens set's name; `config` as a YAML
file or a shipped config's name; and any config key as a keyword, such as `seed=1` or
`svdpp={"n_factors": 40}`. Fits are kept for later calls only where `work_dir` is given.
"""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from rlsvdpp.config import Config, load_config, with_overrides
from rlsvdpp.config.data import DataConfig
from rlsvdpp.corrections.catalogue import NONE
from rlsvdpp.datasets.reading import ratings_from_frame, requests_from_frame
from rlsvdpp.datasets.respelling import spelt_alike
from rlsvdpp.datasets.sources import Dataset, load_ratings
from rlsvdpp.experiments import evaluation, sweeps
from rlsvdpp.experiments.model_file import load_predictor, save_predictor
from rlsvdpp.experiments.planning import resolved
from rlsvdpp.experiments.predictor import Predictor
from rlsvdpp.experiments.runs import describe
from rlsvdpp.experiments.training import for_saving, main_base, train
from rlsvdpp.experiments.workbench import Workbench
from rlsvdpp.report.evaluation import evaluation_report
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import require_file_name, user_path

PathName = str | os.PathLike[str]
Source = pd.DataFrame | PathName | None
_FRAME = "DataFrame"


@dataclass(frozen=True, repr=False)
class Model:
    """A base model with its correction. `fit` and `load` make one."""

    _predictor: Predictor

    def __repr__(self) -> str:
        return f"Model(base={self.base!r}, correction={self.correction!r})"

    @property
    def base(self) -> str:
        return self._predictor.base_name

    @property
    def correction(self) -> str:
        return self._predictor.correction_name

    def predict(self, pairs: pd.DataFrame, **data: Any) -> pd.DataFrame:
        """A row for each (user, item, optional time), under the same index.

        Keywords are keys of the config's `data` section, such as `columns`.
        """
        requests = requests_from_frame(
            pairs, load_config(None, {"data": data}).data, self._predictor.largest_rating
        )
        if empty := len(pairs) - len(requests.users):
            raise InputError(f"{empty:,} of the rows have neither a user nor an item.")
        return pd.DataFrame(self._predictor.predict(requests), index=pairs.index)

    def recommend(
        self, users: Iterable[str | int] | str | int | None = None, n: int = 10, explore: float = 0
    ) -> pd.DataFrame:
        """The best `n` unrated items for the users, or for all of them."""
        if not isinstance(n, Integral) or not isinstance(explore, Real):
            raise InputError(f"n must be a whole number and explore a number: {n!r}, {explore!r}.")
        if isinstance(users, pd.DataFrame):
            raise InputError("Give the users as a list or one column, not as a DataFrame.")
        ids = None
        if users is not None:  # Through the reader, so that 22.0 is the user "22" here too.
            listed = (
                list(users)
                if isinstance(users, Iterable) and not isinstance(users, str)
                else [users]
            )
            requests = requests_from_frame(
                pd.DataFrame({"user": listed, "item": "-"}), DataConfig()
            )
            ids = requests.user_ids[requests.users].tolist()
        blocks = list(self._predictor.recommend(ids, int(n), explore))
        return pd.DataFrame({key: np.concatenate([b[key] for b in blocks]) for key in blocks[0]})

    def save(self, path: PathName) -> None:
        file = user_path(path)
        require_file_name(file)
        save_predictor(self._predictor, file)


def load(path: PathName) -> Model:
    """A model that `Model.save` or `--save` wrote."""
    return Model(load_predictor(user_path(path)))


def evaluate(
    ratings: Source = None,
    config: PathName | None = None,
    *,
    test: Source = None,
    work_dir: PathName | None = None,
    data_dir: PathName | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """The rows of `rlsvdpp evaluate`. The other keys of its JSON object are in `.attrs`."""
    checked = _config(ratings, test, config, settings)
    with _opener(ratings, test, work_dir, data_dir) as open_data:
        dataset, bench = open_data(checked.data)
        outcome = evaluation.evaluate(bench, resolved(checked, bench))
    report = evaluation_report(outcome, dataset.name)
    results = pd.DataFrame(report.results)
    results.attrs.update(report.details, data=describe(dataset))
    return results


def sweep(
    ratings: Source = None,
    config: PathName | None = None,
    *,
    test: Source = None,
    scheduler: str | None = None,
    work_dir: PathName | None = None,
    data_dir: PathName | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """The rows of `rlsvdpp sweep`, such as for `grid={"svdpp.n_factors": [10, 20]}`."""
    checked = _config(ratings, test, config, settings)
    with _opener(ratings, test, work_dir, data_dir) as open_data:
        outcome = sweeps.sweep(open_data, checked, scheduler)
    results = pd.DataFrame(outcome.rows)
    results.attrs["data"] = describe(outcome.datasets[0])
    return results


def fit(
    ratings: Source = None,
    config: PathName | None = None,
    *,
    base: Literal["svd", "svdpp", "bayes"] | None = None,
    correction: Literal["none", "q", "trace"] | None = None,
    all_data: bool = True,
    work_dir: PathName | None = None,
    data_dir: PathName | None = None,
    **settings: Any,
) -> Model:
    """One model, trained on every rating, or with `all_data=False` on the training part."""
    if correction not in (None, NONE, "q", "trace"):
        raise InputError(f"correction must be 'none', 'q' or 'trace', not {correction!r}.")
    if settings.keys() & {"bases", "corrections"}:
        raise InputError("fit makes one model: use the keywords base and correction.")
    checked = _config(ratings, None, config, settings)
    correction = correction or checked.main_correction() or "none"
    corrections = [] if correction == NONE else [correction]
    checked = with_overrides(
        checked, {"bases": [base or main_base(checked)], "corrections": corrections}
    )
    with _opener(ratings, None, work_dir, data_dir) as open_data:
        dataset, bench = open_data(checked.data)
        [trained] = train(bench, resolved(for_saving(checked), bench), correction, all_data)
    return Model(trained.predictor(dataset))


def bandit_sim(
    config: PathName | None = None, *, data_dir: PathName | None = None, **settings: Any
) -> pd.DataFrame:
    """The rows of `rlsvdpp bandit-sim`, such as for `bandit={"T": 1000, "N": 10}`."""
    from rlsvdpp.bandits.simulation import simulate

    return pd.DataFrame(
        simulate(_config(None, None, config, settings), _data_dir(data_dir)).results
    )


def _data_dir(given: PathName | None) -> Path:
    return user_path(given or os.getenv("RLSVDPP_DATA_DIR", "data"))


def _config(ratings: Source, test: Source, name: PathName | None, settings: Any) -> Config:
    sources = {"data.source": ratings, "data.test": test}
    for source in (ratings, test):
        if not isinstance(source, pd.DataFrame | str | os.PathLike | None):
            raise InputError(f"Give ratings as a DataFrame or a file, not {type(source).__name__}.")
    if not isinstance(name, str | os.PathLike | None):
        raise InputError(
            f"config is a YAML file's name, not {type(name).__name__}. Give settings as keywords."
        )
    given: dict[str, Any] = {
        key: _FRAME if isinstance(source, pd.DataFrame) else source
        for key, source in sources.items()
        if source is not None
    }
    if test is not None:
        if isinstance(test, pd.DataFrame) != isinstance(ratings, pd.DataFrame):
            raise InputError("Give ratings and test both as DataFrames, or both as files.")
        given["split.kind"] = "files"
    config = load_config(None if name is None else os.fspath(name), given, settings)
    if isinstance(ratings, pd.DataFrame) and dict(config.grid).keys() & sources.keys():
        raise InputError("A grid over data files cannot be combined with a DataFrame.")
    return config


@contextmanager
def _opener(
    ratings: Source, test: Source, work_dir: PathName | None, data_dir: PathName | None
) -> Iterator[Callable[[DataConfig], tuple[Dataset, Workbench]]]:
    def open_data(data: DataConfig) -> tuple[Dataset, Workbench]:
        if not isinstance(ratings, pd.DataFrame):
            dataset = load_ratings(data, _data_dir(data_dir))
        elif isinstance(test, pd.DataFrame):
            parts = ratings_from_frame(ratings, data), ratings_from_frame(test, data)
            dataset = Dataset(_FRAME, *spelt_alike(*parts))
        elif data.test is None:
            dataset = Dataset(_FRAME, ratings_from_frame(ratings, data))
        else:
            raise InputError("The config names a test file; give a DataFrame as `test` instead.")
        return dataset, Workbench.open(dataset, user_path(work_dir or scratch))

    with tempfile.TemporaryDirectory(prefix="rlsvdpp-") as scratch:
        yield open_data
