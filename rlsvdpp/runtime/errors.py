"""Errors whose message is written for the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class RlsvdppError(Exception):
    """A job that could not be done, such as a failed download (exit status 1)."""


class InputError(RlsvdppError, ValueError):
    """Bad usage, config or data (exit status 2)."""


class DivergedError(InputError):
    """The settings made a fit run away."""


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or all of them where none is near."""
    names = list(valid)
    nearest = get_close_matches(name[:100], names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
