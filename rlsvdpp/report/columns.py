"""Long results, such as predictions, which arrive as blocks of columns and are streamed."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import takewhile
from typing import Any

import msgspec
import numpy as np

from rlsvdpp.report.output import Table, print_tables
from rlsvdpp.report.text import csv_field
from rlsvdpp.runtime.arrays import Array

Block = Mapping[str, Array]
_ROWS_PER_PIECE = 2**15


def csv_text(blocks: Iterable[Block]) -> Iterator[str]:
    escaped = cache(csv_field)
    for position, piece in enumerate(_pieces(blocks)):
        if position == 0:
            yield ",".join(piece) + "\n"
        cells = [
            list(map(escaped, values))
            if values and isinstance(values[0], str)
            else _numerals(values)
            for values in piece.values()
        ]
        yield "".join(",".join(row) + "\n" for row in zip(*cells, strict=True))


def print_blocks(title: str, blocks: Iterable[Block], output_format: str) -> None:
    wanted = takewhile(lambda _: sys.stdout.writable(), blocks)  # The reader may have gone.
    if output_format == "csv":
        for text in csv_text(wanted):
            print(text, end="")
    elif output_format == "json":
        separator = '{"results":['
        for piece in _pieces(wanted):
            if rows := [dict(zip(piece, row, strict=True)) for row in _rows(piece)]:
                print(separator, msgspec.json.encode(rows)[1:-1].decode(), sep="", end="")
                separator = ","
        print("" if separator == "," else separator, "]}", sep="")
    else:
        pieces = list(_pieces(blocks))
        cells = [[_shown(value) for value in row] for piece in pieces for row in _rows(piece)]
        headings = [name.replace("_", " ").capitalize() for name in pieces[0]]
        print_tables([Table(title, headings, cells, text_columns=len(headings))], output_format)


def _pieces(blocks: Iterable[Block]) -> Iterator[dict[str, list[Any]]]:
    for block in blocks:
        columns = dict(block)
        times = columns.get("time")
        if times is not None and (np.abs(times) < 2**53).all() and (times % 1 == 0).all():
            columns["time"] = times.astype(np.int64)
        for first in range(0, max(len(next(iter(columns.values()))), 1), _ROWS_PER_PIECE):
            yield {
                name: values[first : first + _ROWS_PER_PIECE].tolist()
                for name, values in columns.items()
            }


def _rows(piece: dict[str, list[Any]]) -> Iterator[tuple[Any, ...]]:
    return zip(*piece.values(), strict=True)


def _numerals(values: list[Any]) -> list[str]:
    """Exact, with NaN left empty. The JSON encoder prints floats ten times faster than repr."""
    text = msgspec.json.encode(values)[1:-1].decode()
    return text.replace("null", "").split(",") if values else []


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.3f}" if isinstance(value, float) else str(value)
