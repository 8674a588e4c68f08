"""From loosely typed values to a Config, with errors that name the key."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from os import PathLike, fspath
from reprlib import repr as short_repr
from typing import Any

import msgspec
from msgspec import inspect

from rlsvdpp.config.model_keys import built_in_keys, flat_models, nested, owner_of, spelling
from rlsvdpp.config.registry import BUILT_IN
from rlsvdpp.config.schema import Config
from rlsvdpp.runtime.errors import InputError, suggestion

_PLAIN_WORDS = {
    "`int`": "a whole number",
    "`float`": "a number",
    "`str`": "text",
    "`bool`": "true or false",
    "`array`": "a list",
    "`object`": "a section",
    "`float | str`": "a number or all",
    "`int | str`": "a name or a position",
}


@cache
def _schema() -> inspect.StructType:
    schema = inspect.type_info(Config)
    assert isinstance(schema, inspect.StructType)
    return schema


def config_keys(section: inspect.StructType | None = None, prefix: str = "") -> Iterator[str]:
    """Every dotted key that holds a value."""
    for field in (section or _schema()).fields:
        if isinstance(field.type, inspect.StructType):
            yield from config_keys(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name
    if section is None:
        yield from built_in_keys()


def unknown_key(prefix: str, name: str, siblings: list[str]) -> InputError:
    misplaced = [key for key in config_keys() if key.rpartition(".")[2] == name]
    near = [prefix + sibling for sibling in get_close_matches(name[:100], siblings, n=1)]
    hint = (
        f"Did you mean '{(misplaced or near)[0]}'?"
        if misplaced or near
        else f"Valid keys here: {', '.join(siblings) or 'none'}."
    )
    return InputError(f"Unknown config key '{prefix}{name}'. {hint}")


def _flat_section(values: Any, section: inspect.StructType, prefix: str) -> dict[str, Any]:
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise InputError(
            f"{prefix.rstrip('.') or 'A config'} must hold 'key: value' pairs, such as "
            f"'{section.fields[0].name}: …', not {short_repr(values)}."
        )
    fields = {spelling(field.name): field for field in section.fields}
    flat: dict[str, Any] = {}
    for dotted, value in values.items():
        name, dot, rest = str(dotted).partition(".")
        field = fields.get(spelling(name))
        key = prefix + (field.name if field else spelling(name))
        if key == "models" or key in BUILT_IN:
            inner = {rest: value} if dot else value
            found = flat_models(inner if key == "models" else {key: inner})
        elif field is None:
            siblings = [field.name for field in section.fields] + ([] if prefix else [*BUILT_IN])
            raise unknown_key(prefix, name, siblings)
        elif isinstance(field.type, inspect.StructType):
            found = _flat_section({rest: value} if dot else value, field.type, key + ".")
        elif key == "grid":
            found = {key: _tidied_grid({rest: value} if dot else value)}
        elif dot:
            raise InputError(f"Unknown config key '{key}.{rest}'. Did you mean '{key}'?")
        else:
            found = {key: _tidied(value, field.type, key)}
        if twice := found.keys() & flat.keys():
            raise InputError(f"The config key '{min(twice)}' is given twice.")
        flat |= found
    return flat


def _tidied(value: Any, kind: inspect.Type, key: str) -> Any:
    """A value as people type it, in the form that its key takes."""
    if hasattr(value, "tolist"):  # NumPy values, from the Python API.
        value = value.tolist()
    if isinstance(value, PathLike):
        value = fspath(value)
    if isinstance(kind, inspect.UnionType):
        options = [option for option in kind.types if not isinstance(option, inspect.NoneType)]
        return value if value is None or len(options) > 1 else _tidied(value, options[0], key)
    if isinstance(kind, inspect.VarTupleType | inspect.TupleType):
        if isinstance(value, str):
            value = [part.strip() for part in value.split(",") if part.strip()]
        items = value if isinstance(value, list | tuple | range) else [value]
        item_kind = kind.item_type if isinstance(kind, inspect.VarTupleType) else kind.item_types[0]
        items = [_tidied(item, item_kind, key) for item in items]
        names = isinstance(item_kind, inspect.LiteralType)
        return list(dict.fromkeys(items)) if names else items
    if isinstance(value, Mapping | list | tuple | set):
        raise InputError(f"{key} takes a single value here, not {short_repr(value)}.")
    if isinstance(kind, inspect.LiteralType):
        choices = {spelling(choice): choice for choice in kind.values}
        if spelling(value) not in choices:
            hint = suggestion(str(value), map(str, kind.values))
            raise InputError(f"{key} cannot be {short_repr(value)}. {hint}")
        return choices[spelling(value)]
    if isinstance(kind, inspect.FloatType | inspect.IntType) and isinstance(value, str):
        try:
            return float(value)  # PyYAML reads 3e-6 as text.
        except ValueError:
            raise InputError(f"{key} must be a number, not {short_repr(value)}.") from None
    return value


def _tidied_grid(grid: Any) -> list[tuple[str, tuple[Any, ...]]]:
    if not isinstance(grid or {}, Mapping):
        raise InputError("grid must map keys to lists, as in 'grid: {svdpp.n_factors: [10, 20]}'.")
    exact: dict[str, tuple[Any, ...]] = {}
    for key, values in (grid or {}).items():
        values = values.tolist() if hasattr(values, "tolist") else values
        values = values if isinstance(values, list | tuple | range) else [values]
        is_deep = spelling(key).startswith("grid") or any(isinstance(v, Mapping) for v in values)
        choices = [] if is_deep else [flat_settings({key: value}) for value in values]
        if not choices or not all(choices):
            raise InputError(f"The grid needs a dotted key and a list of its values, not '{key}'.")
        [name] = choices[0]
        if name in exact:
            raise InputError(f"The grid names {name} twice; list its values once.")
        exact[name] = tuple(_frozen(choice[name]) for choice in choices)
    return list(exact.items())


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def flat_settings(values: Any) -> dict[str, Any]:
    """Nested or dotted settings, under their exact dotted keys."""
    return _flat_section(values, _schema(), "")


def checked_config(settings: Mapping[str, Any]) -> Config:
    models = sorted((key, value) for key, value in settings.items() if owner_of(key))
    nested(dict(models))  # Refuses a parameter that has both a value and keys of its own.
    others = {key: value for key, value in settings.items() if not owner_of(key)}
    try:
        return msgspec.convert(nested(others) | {"models": models}, Config, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        key = re.sub(r"\[\d+\]|`", "", path)
        if key not in settings:
            raise InputError(f"{key}: {problem}." if key else f"{problem}.") from error
        position = re.search(r"\[(\d+)\]", path)
        value = settings[key][int(position[1])] if position else settings[key]
        raise refusal(key, value, problem) from error


def refusal(key: str, value: Any, problem: str) -> InputError:
    """msgspec's `problem` in plain words."""
    if not problem.startswith("Expected"):
        return InputError(f"{key}: {problem}.")
    expected = problem.removeprefix("Expected ").partition(", got")[0].replace(" | null", "")
    for name, words in _PLAIN_WORDS.items():
        expected = expected.replace(name, words)
    return InputError(f"{key} must be {expected}, not {short_repr(value)}.")
