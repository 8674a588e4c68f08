"""Netflix Prize blocks and MatrixMarket coordinates as delimited text, with each line in place."""

import re
from collections.abc import Iterator
from itertools import chain

from rlsvdpp.runtime.errors import InputError

_NETFLIX_START = re.compile(r"(\d+):\n(\d+(,[^,\n]+){0,2})$", re.MULTILINE)
_MATRIX_START = re.compile(
    r"(?i)%%MatrixMarket matrix coordinate (real|integer|double|pattern) general *\n"
    r"(?:%.*\n| *\n)*+( *\d+\s+\d+\s+(\d{1,18}))"
)


def as_delimited(name: str, texts: Iterator[str]) -> Iterator[str]:
    """Each text is some whole lines."""
    first = next(texts, "").lstrip("\ufeff")
    if start := _NETFLIX_START.match(first):
        header = ("user", "user,date", "user,rating,date")[start[2].count(",")]
        rows = _with_items(start[1], chain([first[start.start(2) :]], texts))
        return chain([f"item,{header}\n{next(rows)}"], rows)
    if first[:14].lower() != "%%matrixmarket":
        return chain([first], texts)
    if not (start := _MATRIX_START.match(first)):
        raise InputError(f"{name} is not a general MatrixMarket matrix of coordinates.")
    header = "user item" if start[1].lower() == "pattern" else "user item rating"
    first = f"{first[: start.start(2)]}{header}{first[start.end(2) :]}"
    return _counted(int(start[3]), chain([first], texts))


def _with_items(item: str, texts: Iterator[str]) -> Iterator[str]:
    """A line such as `17:` gives the item of those below it."""
    for text in texts:
        parts = [item, *re.split(r"\n(\d+):(?![^\n])", "\n" + text)]
        item, blocks = parts[-2], zip(parts[::2], parts[1::2], strict=True)
        yield "\n".join(re.sub(r"\n(?=.)", f"\n{each},", rows) for each, rows in blocks)[1:]


def _counted(n_entries: int, texts: Iterator[str]) -> Iterator[str]:
    for text in texts:
        n_entries -= len(re.findall(r"(?m)^\s*\d", text))
        yield text
    if n_entries:
        raise EOFError("its line of sizes gives another number of entries")
