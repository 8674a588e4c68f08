"""Models' settings as dotted keys. The runner checks them, since only it knows the plug-ins."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import fields
from itertools import islice
from os import PathLike, fspath
from reprlib import repr as short_repr
from typing import Any

from rlsvdpp.config.registry import BUILT_IN, built_in_class
from rlsvdpp.runtime.errors import InputError

MAX_KEYS = 10_000
_EXPONENT = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)[eE][+-]?\d+")  # PyYAML reads 3e-6 as text.


def spelling(name: Any) -> str:
    """Names match whatever their letter case, with - or _, and SVD++ is svdpp."""
    return str(name).strip().lower().replace("-", "_").replace("++", "pp")


def section_of(name: str) -> str:
    """The start of a model's keys."""
    return name if name in BUILT_IN else f"models.{name}"


def owner_of(key: str) -> str | None:
    """The model that a dotted key belongs to, if any."""
    first, _, rest = key.partition(".")
    return rest.partition(".")[0] if first == "models" else first if first in BUILT_IN else None


def built_in_keys() -> Iterator[str]:
    for name in BUILT_IN:
        yield from (f"{name}.{field.name}" for field in fields(built_in_class(name)))


def flat_models(models: Any) -> dict[str, Any]:
    """From a mapping of models' names to their settings, nested or dotted."""
    flat: dict[str, Any] = {}
    for path, value in islice(_leaves(models, ()), MAX_KEYS + 1):
        if len(path) < 2:
            if value is None:
                continue
            place = section_of(path[0]) if path else "models"
            raise InputError(f"{place} must hold 'key: value' pairs, not {short_repr(value)}.")
        name, *rest = path
        key = ".".join([section_of(name), *(map(spelling, rest) if name in BUILT_IN else rest)])
        if key in flat:
            raise InputError(f"The config key '{key}' is given twice.")
        flat[key] = _frozen(value, key)
    if len(flat) > MAX_KEYS:
        raise InputError(f"The models have more than the limit of {MAX_KEYS:,} keys.")
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        place = tree
        for section in sections:
            place = place.setdefault(section, {})
            if not isinstance(place, dict):
                raise InputError(f"{section} has a value, so it cannot also hold '{key}'.")
        place[name] = value
    return tree


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if not isinstance(value, Mapping) or len(path) > 5:
        yield path, value
    elif not value:
        yield path, None
    else:
        for key, inner in value.items():
            yield from _leaves(inner, (*path, *str(key).split(".")))


def _frozen(value: Any, key: str, depth: int = 0) -> Any:
    if hasattr(value, "tolist"):  # NumPy values, from the Python API.
        value = value.tolist()
    if isinstance(value, list | tuple | range) and depth < 2 and len(value) <= 1000 ** (2 - depth):
        return tuple(_frozen(each, key, depth + 1) for each in value)
    if isinstance(value, PathLike):
        return fspath(value)
    if not isinstance(value, str | int | float | None):
        raise InputError(f"{key} takes a value, a list or a range, not {short_repr(value)}.")
    return float(value) if isinstance(value, str) and _EXPONENT.fullmatch(value) else value
