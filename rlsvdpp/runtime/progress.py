"""How the library speaks without printing: a progress callback, and notes through logging."""

import logging
from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with (step's label, work done, total work) from any thread. It may raise to cancel."""

notes = logging.getLogger("rlsvdpp")


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def silent(label: str, done: int, total: int) -> None:
    """The default progress callback."""
