"""What the Python API's functions share: their arguments, and their results as a DataFrame."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from rlsvdpp.api.session import (
    SESSION_OPTIONS,
    SOURCE,
    PathName,
    Session,
    as_list,
    open_session,
)
from rlsvdpp.config import Config, load_config
from rlsvdpp.datasets.sources import FRAME
from rlsvdpp.report.output import Report
from rlsvdpp.runtime.errors import InputError

Source = pd.DataFrame | PathName | None


@contextmanager
def opened(
    sources: Sequence[tuple[str | None, Source]],
    config_name: PathName | None,
    settings: dict[str, Any],
    test: Source = None,
    overrides: Mapping[str, Any] | None = None,
) -> Iterator[tuple[Config, Session]]:
    """From data sets, each with its name or None, and keywords for the config and the session."""
    if not isinstance(config_name, str | os.PathLike | None):
        kind = type(config_name).__name__
        raise InputError(f"config is a YAML file's name, not {kind}. Give settings as keywords.")
    options = {key: settings.pop(key) for key in SESSION_OPTIONS if key in settings}
    options["plugins"] = as_list(options.get("plugins")) + _with_classes_named(settings)
    places = [_place(*each) for each in sources]
    data: dict[str, Any] = {"grid": {SOURCE: places}} if len(places) != 1 else {SOURCE: places[0]}
    data = {} if places == [None] else data
    parts = {} if test is None else {"data.test": _place(None, test), "split.kind": "files"}
    config = load_config(config_name, data | parts, settings, overrides or {})
    found = _sources_of(load_config(None, data))
    given = {at: (name, _frame(each)) for at, (name, each) in zip(found, sources, strict=True)}
    if any(_frame(each) is not None for _, each in sources) and found != _sources_of(config):
        raise InputError("A DataFrame cannot be combined with data.source, or a grid over it.")
    with open_session(config_name=config_name, **options) as session:
        yield config, replace(session, given=given, test_frame=_frame(test))


def results_of(report: Report, **tables: pd.DataFrame) -> pd.DataFrame:
    """The report's rows, with its details and any further tables in `attrs`."""
    results = pd.DataFrame(report.results)
    results.attrs = {k: _List(v) if type(v) is list else v for k, v in report.details.items()}
    results.attrs |= {name: _Table(table) for name, table in tables.items()}
    return results


class _Uncopied:
    """pandas copies `attrs` at every step, which a large value could not bear."""

    def __deepcopy__(self, memo: Any = None) -> Self:
        return self


class _List(_Uncopied, list):
    pass


class _Table(_Uncopied, pd.DataFrame):
    pass


def _frame(source: Source) -> pd.DataFrame | None:
    return source if isinstance(source, pd.DataFrame) else None


def _place(name: str | None, source: Source) -> PathName | None:
    """What the config says of a source."""
    if isinstance(source, pd.DataFrame):
        return Path(name or FRAME).absolute()
    if not isinstance(source, str | os.PathLike | None):
        raise InputError(f"Give the data as a DataFrame or a file, not {type(source).__name__}.")
    return source


def _sources_of(config: Config) -> tuple[str, ...]:
    return dict(config.grid).get(SOURCE, (config.data.source,))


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
