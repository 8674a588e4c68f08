"""The Python API: the commands' work, from and to pandas DataFrames.

The functions take `ratings` as a DataFrame, a file or a MovieLens set's name; `config` as a YAML
file or a shipped config's name; and any config key as a keyword, such as `seed=1` or
`svdpp={"n_factors": 40}`. The keywords `data_dir`, `work_dir`, `jobs`, `plugins`, `name` and `plot`
are the commands' options. Fits and run folders are kept only with `work_dir`, `name` or `plot`.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlsvdpp.api import experiments, training, using
from rlsvdpp.api.arguments import Source, opened, results_of
from rlsvdpp.api.session import PathName, usual_work_dir
from rlsvdpp.config import load_config
from rlsvdpp.config.data import DataConfig
from rlsvdpp.config.registry import NONE
from rlsvdpp.datasets.reading import read_requests
from rlsvdpp.datasets.sources import FRAME
from rlsvdpp.evaluation.task import Block
from rlsvdpp.report.runs import runs_report
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import require_writable, user_path
from rlsvdpp.runtime.plugins import load_plugins
from rlsvdpp.serving.model_file import load_predictor, save_predictor
from rlsvdpp.serving.predictor import Predictor
from rlsvdpp.serving.recommending import Wish

Names = Iterable[str | int] | str | int | None


@dataclass(frozen=True, repr=False)
class Model:
    """A base model with its correction. `fit`, `train` and `load` make one."""

    _predictor: Predictor
    results: pd.DataFrame | None = None
    """The rows of the training that made it."""
    _inputs: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        return f"Model(base={self.base!r}, correction={self.correction!r})"

    @property
    def base(self) -> str:
        return self._predictor.about.base

    @property
    def correction(self) -> str:
        return self._predictor.about.correction

    def predict(self, pairs: pd.DataFrame | PathName, **data: Any) -> pd.DataFrame:
        """A row for each (user, item, optional time), under the same index.

        Keywords are keys of the config's `data` section, such as `columns`.
        """
        answers = pd.DataFrame(using.predict(self._predictor, _table(pairs), _reading(data)))
        if isinstance(pairs, pd.DataFrame):
            if empty := len(pairs) - len(answers):
                raise InputError(f"{empty:,} of the rows have neither a user nor an item.")
            answers.index = pairs.index
        return answers

    def recommend(
        self,
        users: Names = None,
        n: int = 10,
        explore: float = 0,
        *,
        history: Source = None,
        items: Source | Iterable[str | int] = None,
        similar_to: Names = None,
        order: str | None = None,
        **data: Any,
    ) -> pd.DataFrame:
        """The best `n` unseen items for the users, or for those of `history`, or for all."""
        if not isinstance(n, Integral) or not isinstance(explore, Real):
            raise InputError(f"n must be a whole number and explore a number: {n!r}, {explore!r}.")
        if not isinstance(items, pd.DataFrame | str | os.PathLike | None):
            items = pd.DataFrame({"item": _ids(items)})
        wish, tables = Wish(int(n), order, explore), (_table(history), _table(items))
        return _frame(
            using.recommend(
                self._predictor, wish, _reading(data), _ids(users), *tables, _ids(similar_to)
            )
        )

    def save(self, path: PathName) -> None:
        require_writable(user_path(path), self._inputs)
        save_predictor(self._predictor, user_path(path))


def load(path: PathName, plugins: Iterable[Any] = ()) -> Model:
    """A model that `Model.save` or `--save` wrote."""
    return Model(load_predictor(user_path(path), load_plugins(plugins)))


def evaluate(
    ratings: Source | Iterable[Source] | Mapping[str, Source] = None,
    config: PathName | None = None,
    *,
    test: Source = None,
    outside: Mapping[str, Source] | None = None,
    predictions: PathName | bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """The rows of `rlsvdpp evaluate`. The other keys of its JSON object are in `.attrs`.

    A list of data sets, or a mapping from names to them, compares them. `predictions=True` puts
    a DataFrame of every test prediction into `.attrs["predictions"]`, and a path writes it.
    """
    if not isinstance(outside, Mapping | None):
        raise InputError("outside maps names to files or DataFrames, as in {'theirs': frame}.")
    tables = {name: _table(source) for name, source in (outside or {}).items()}
    wanted = predictions if isinstance(predictions, bool) else user_path(predictions)
    sources: list[tuple[str | None, Any]] = [(None, ratings)]
    if isinstance(ratings, Mapping):
        sources = [(str(name), each) for name, each in ratings.items()]
    elif isinstance(ratings, list | tuple):
        sources = [
            (f"{FRAME} {k}" if isinstance(each, pd.DataFrame) else None, each)
            for k, each in enumerate(ratings, 1)
        ]
    with opened(sources, config, settings, test) as run:
        report, blocks = experiments.evaluate(*run, tables, wanted)
    return results_of(report, predictions=_frame(blocks)) if blocks else results_of(report)


def sweep(
    ratings: Source = None,
    config: PathName | None = None,
    *,
    test: Source = None,
    scheduler: str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """The rows of `rlsvdpp sweep`, such as for `grid={"svdpp.n_factors": [10, 20]}`."""
    with opened([(None, ratings)], config, settings, test) as run:
        return results_of(experiments.sweep(*run, scheduler))


def train(
    ratings: Source = None,
    config: PathName | None = None,
    *,
    base: Any = None,
    correction: Any = None,
    all_data: bool = False,
    **settings: Any,
) -> Model:
    """As `rlsvdpp train`: the best of the listed models on validation."""
    return _trained("train", ratings, config, base, correction, all_data, settings)


def fit(
    ratings: Source = None,
    config: PathName | None = None,
    *,
    base: Any = None,
    correction: Any = None,
    all_data: bool = True,
    **settings: Any,
) -> Model:
    """One model, trained on every rating, or with `all_data=False` on the training part."""
    if settings.keys() & {"bases", "corrections"}:
        raise InputError("fit makes one model: use the keywords base and correction.")
    return _trained("fit", ratings, config, base, correction, all_data, settings)


def split(
    ratings: Source = None,
    config: PathName | None = None,
    *,
    test: Source = None,
    out: PathName | None = None,
    **settings: Any,
) -> dict[str, pd.DataFrame]:
    """`train`, `validation` and `test`, as `rlsvdpp split` writes them; or with `out`, written."""
    with opened([(None, ratings)], config, settings, test) as run:
        _, blocks = experiments.split(*run, None if out is None else user_path(out))
    return {name: pd.DataFrame(block) for name, block in blocks.items()}


def runs(*names: PathName, work_dir: PathName | None = None) -> pd.DataFrame:
    """The rows of `rlsvdpp runs`."""
    folder = user_path(work_dir or usual_work_dir())
    return results_of(runs_report(folder, [os.fspath(name) for name in names]))


def _trained(
    command: str,
    ratings: Source,
    name: PathName | None,
    base: Any,
    correction: Any,
    all_data: bool,
    settings: dict[str, Any],
) -> Model:
    settings |= {} if base is None else {"bases": base}
    settings |= {} if correction is None else {"corrections": [correction]}
    with opened([(None, ratings)], name, settings, settings.pop("test", None)) as (config, session):
        named = None if correction is None else (config.corrections or [NONE])[0]
        report, predictor = training.train(config, session, command, named, all_data, save=True)
    assert predictor is not None
    return Model(predictor, results_of(report), tuple(experiments.inputs_of(config, session)))


def _frame(blocks: Iterable[Block]) -> pd.DataFrame:
    listed = list(blocks)
    return pd.DataFrame({key: np.concatenate([b[key] for b in listed]) for key in listed[0]})


def _reading(data: dict[str, Any]) -> DataConfig:
    return load_config(None, {"data": data}).data if data else DataConfig()


def _table(source: Any) -> Any:
    return source if isinstance(source, pd.DataFrame | None) else user_path(source)


def _ids(given: Any) -> list[str] | None:
    """Through the reader, so that 22.0 is the id "22" here too."""
    if isinstance(given, pd.DataFrame):
        raise InputError("Give the ids as a list or one column, not as a DataFrame.")
    if given is None:
        return None
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if all(type(each) in (str, int) and each != "" for each in listed):
        return [str(each).strip() for each in listed]
    requests = read_requests(pd.DataFrame({"user": listed, "item": "-"}), DataConfig())
    return requests.user_ids[requests.users].tolist()
