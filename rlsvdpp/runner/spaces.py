"""A parameter as a config gives it: one value, a list to choose from, or a range."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from rlsvdpp.config.checking import refusal
from rlsvdpp.runtime.errors import InputError

RANGE_KEYS = ("low", "high", "log")
_NEAR_THE_EDGE = 0.05


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool

    def share(self, value: float) -> float:
        """How far up the range a value lies, from 0 to 1."""
        low, at, high = map(math.log if self.log else float, (self.low, value, self.high))
        return (at - low) / (high - low)


Dimension = Range | tuple[Any, ...]


def parsed(key: str, value: Any, kind: Any, usually_a_list: bool) -> tuple[Any, bool]:
    """The value in its type, and whether it is a dimension to search."""

    def typed(each: Any) -> Any:
        if isinstance(each, str) and accepts(kind, 0.5) and not accepts(kind, each):
            with suppress(ValueError):  # msgspec reads only what JSON would: not .5, nor 001.
                each = float(each)
        try:
            return msgspec.convert(each, kind, strict=False)
        except msgspec.ValidationError as error:
            raise refusal(key, each, str(error).replace("`int | float`", "`float`")) from error
        except TypeError:  # An annotation that msgspec does not know.
            return each

    if isinstance(value, Mapping):
        return _range(key, value, typed), True
    if usually_a_list and isinstance(value, str):
        value = tuple(part.strip() for part in value.split(",") if part.strip())
    if not isinstance(value, tuple) or (kind is not Any and accepts(kind, value)):
        return typed(value), False
    choices = tuple(dict.fromkeys(map(typed, value)))
    if not choices:
        raise InputError(f"{key} needs at least one value.")
    if usually_a_list and set(choices) == {0, 1}:
        raise InputError(f"{key} is read as the list 0 and 1; write 0.001, not 0,001.")
    return choices, True


def edge_of(dimension: Dimension, value: Any, kind: Any) -> str | None:
    """`smallest` or `largest`, where a value lies at an end that the parameter could go past."""
    if not isinstance(dimension, Range):
        if len(dimension) < 2 or any(type(each) not in (int, float) for each in dimension):
            return None
        dimension, margin = Range(min(dimension), max(dimension), log=False), 0.0
    else:
        margin = _NEAR_THE_EDGE
    step = 1 if isinstance(value, int) else 1e-12
    if dimension.share(value) >= 1 - margin and accepts(kind, dimension.high + step):
        return "largest"
    is_low = dimension.share(value) <= margin and dimension.low != 0
    return "smallest" if is_low and accepts(kind, dimension.low - step) else None


def accepts(kind: Any, value: Any) -> bool:
    try:
        msgspec.convert(value, kind)
    except (msgspec.ValidationError, TypeError):
        return False
    return True


def _range(key: str, given: Mapping[str, Any], typed: Callable[[Any], Any]) -> Range:
    low, high, log = (given.get(name) for name in RANGE_KEYS)
    example = f"{key} needs a range such as {{low: 0.005, high: 0.2, log: true}}"
    if low is None or high is None or given.keys() - set(RANGE_KEYS) or log not in (None, 0, 1):
        raise InputError(f"{example}.")
    low, high = typed(low), typed(high)
    if any(type(end) not in (int, float) for end in (low, high)):
        raise InputError(f"{example}, whose ends are numbers.")
    if not (0 if log else -math.inf) < low < high < math.inf:
        raise InputError(f"{key} needs low below high{', and above 0 for log' * bool(log)}.")
    if type(low) is not type(high):
        low, high = float(low), float(high)
    return Range(low, high, bool(log))
