"""The Python API: the commands' work, from and to pandas DataFrames.

The functions take `ratings` as a DataFrame, a file or a MovieLens set's name; `config` as a YAML
file or a shipped config's name; and any config key as a keyword, such as `seed=1` or
`svdpp={"n_factors": 40}`. The keywords `data_dir`, `work_dir`, `jobs`, `plugins`, `name` and `plot`
are the commands' options. Fits and run folders are kept only with `work_dir`, `name` or `plot`.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlsvdpp.api import experiments, training, using
from rlsvdpp.api.experiments import SOURCE, Sources
from rlsvdpp.api.session import PathName, Session, open_session, runs_report, usual_work_dir
from rlsvdpp.config import Config, load_config
from rlsvdpp.config.data import DataConfig
from rlsvdpp.config.registry import NONE
from rlsvdpp.datasets.reading import read_requests
from rlsvdpp.datasets.sources import FRAME
from rlsvdpp.evaluation.task import Block
from rlsvdpp.report.output import Report
from rlsvdpp.runtime.errors import InputError
from rlsvdpp.runtime.files import require_writable, user_path
from rlsvdpp.runtime.plugins import load_plugins
from rlsvdpp.serving.model_file import load_predictor, save_predictor
from rlsvdpp.serving.predictor import Predictor
from rlsvdpp.serving.recommending import Wish

Source = pd.DataFrame | PathName | None
Names = Iterable[str | int] | str | int | None
_OPTIONS = ("data_dir", "work_dir", "jobs", "plugins", "name", "plot")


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
    with _opened(ratings, test, config, settings, several=True) as opened:
        report, blocks = experiments.evaluate(*opened, tables, wanted)
    results = _results(report)
    if blocks:
        results.attrs["predictions"] = _Attached(_frame(blocks))
    return results


def sweep(
    ratings: Source = None,
    config: PathName | None = None,
    *,
    test: Source = None,
    scheduler: str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """The rows of `rlsvdpp sweep`, such as for `grid={"svdpp.n_factors": [10, 20]}`."""
    with _opened(ratings, test, config, settings) as opened:
        return _results(experiments.sweep(*opened, scheduler))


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
    return _trained(ratings, config, base, correction, all_data, settings, {})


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
    preset = {"contest": False, "scored": False, "fallback": NONE}
    return _trained(ratings, config, base, correction, all_data, settings, preset)


def split(
    ratings: Source = None,
    config: PathName | None = None,
    *,
    test: Source = None,
    out: PathName | None = None,
    **settings: Any,
) -> dict[str, pd.DataFrame]:
    """`train`, `validation` and `test`, as `rlsvdpp split` writes them; or with `out`, written."""
    with _opened(ratings, test, config, settings) as opened:
        _, blocks = experiments.split(*opened, None if out is None else user_path(out))
    return {name: pd.DataFrame(block) for name, block in blocks.items()}


def runs(*names: PathName, work_dir: PathName | None = None) -> pd.DataFrame:
    """The rows of `rlsvdpp runs`."""
    folder = user_path(work_dir or usual_work_dir())
    return _results(runs_report(folder, [os.fspath(name) for name in names]))


class _Attached(pd.DataFrame):
    """pandas copies and compares `attrs` at every step, which a large table could not bear."""

    def __deepcopy__(self, memo: Any = None) -> "_Attached":
        return self


def _trained(
    ratings: Source,
    name: PathName | None,
    base: Any,
    correction: Any,
    all_data: bool,
    settings: dict[str, Any],
    preset: dict[str, Any],
) -> Model:
    settings |= {} if base is None else {"bases": base}
    settings |= {} if correction is None else {"corrections": [correction]}
    with _opened(ratings, settings.pop("test", None), name, settings) as (config, session, sources):
        named = None if correction is None else (config.corrections or [NONE])[0]
        how = training.Preset(correction=named, **preset)
        report, predictor = training.train(config, session, sources, how, all_data, save=True)
    assert predictor is not None
    return Model(predictor, _results(report), tuple(experiments.inputs_of(config, session)))


def _results(report: Report) -> pd.DataFrame:
    results = pd.DataFrame(report.results)
    results.attrs.update(report.details)
    return results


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


def _with_classes_named(settings: dict[str, Any]) -> list[Any]:
    """Put names in place of classes and estimators, and return the classes."""
    classes: list[Any] = []
    if not isinstance(settings.get("models"), Mapping | None):
        raise InputError("models maps names to settings. List the models to run in bases.")
    models = dict(settings.get("models") or {})

    def named(given: Any, name: str | None = None) -> Any:
        if isinstance(given, str | Mapping | None):
            if isinstance(given, Mapping) and "kind" in given:
                return {**given, "kind": named(given["kind"])}
            return given
        kind = given if isinstance(given, type) else type(given)
        if kind is not given and not hasattr(given, "__dataclass_fields__"):
            raise InputError(f"Give the class {kind.__name__}, with its parameters under models.")
        classes.append(kind)
        params = {"kind": kind.__name__} | ({} if kind is given else vars(given))
        is_unnamed = name is None and kind is not given
        if is_unnamed and models.setdefault(kind.__name__, params) != params:
            raise InputError(f"Name each {kind.__name__}, as in models={{'a': …}}, bases=['a'].")
        return kind.__name__ if name is None else params

    models = {name: named(given, name) for name, given in models.items()}
    for key in settings.keys() & {"bases", "corrections"}:
        listed = settings[key]
        if not isinstance(listed, str | None):
            settings[key] = [*map(named, listed if isinstance(listed, Iterable) else [listed])]
    settings["models"] = models
    return classes


@contextmanager
def _opened(
    ratings: Any,
    test: Source,
    name: PathName | None,
    settings: dict[str, Any],
    several: bool = False,
) -> Iterator[tuple[Config, Session, Sources]]:
    if not isinstance(name, str | os.PathLike | None):
        raise InputError(
            f"config is a YAML file's name, not {type(name).__name__}. Give settings as keywords."
        )
    options = {key: settings.pop(key) for key in _OPTIONS if key in settings}
    plugins = options.get("plugins") or []
    plugins = list(plugins) if isinstance(plugins, list | tuple) else [plugins]
    options["plugins"] = plugins + _with_classes_named(settings)
    if several and isinstance(ratings, list | tuple):
        ratings = {f"{FRAME} {k}": each for k, each in enumerate(ratings, 1)}
    listed = dict(ratings) if several and isinstance(ratings, Mapping) else {FRAME: ratings}
    for source in (*listed.values(), test):
        if not isinstance(source, pd.DataFrame | str | os.PathLike | None):
            raise InputError(f"Give ratings as a DataFrame or a file, not {type(source).__name__}.")
    frames = {
        str(Path(str(key)).absolute()): (str(key), source)
        for key, source in listed.items()
        if isinstance(source, pd.DataFrame)
    }
    places = [
        str(Path(str(k)).absolute()) if isinstance(v, pd.DataFrame) else v
        for k, v in listed.items()
    ]
    given: dict[str, Any] = {"grid": {SOURCE: places}} if len(places) != 1 else {SOURCE: places[0]}
    if test is not None:
        given |= {
            "data.test": FRAME if isinstance(test, pd.DataFrame) else test,
            "split.kind": "files",
        }
    given = {key: value for key, value in given.items() if value is not None}
    config = load_config(None if name is None else os.fspath(name), given, settings)
    if (
        frames
        and not set(dict(config.grid).get(SOURCE, ())) <= set(map(str, places))
        and len(places) == 1
    ):
        raise InputError("A grid over data files cannot be combined with a DataFrame.")
    with open_session(config_name=name, **options) as session:
        yield config, session, Sources(frames, test if isinstance(test, pd.DataFrame) else None)
