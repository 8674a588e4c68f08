"""One report in each of the five formats."""

import json
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from textwrap import TextWrapper
from typing import Any

from rich.cells import cell_len

from rlsvdpp.report.latex import latex_lines
from rlsvdpp.report.table import Table
from rlsvdpp.report.text import csv_field, markdown_text, terminal_text

__all__ = ["Report", "Row", "Table"]

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Report:
    results: Sequence[Row]
    """Unrounded, for csv and json: plain Python values, and None where there is no value."""
    tables: Sequence[Table]
    """For table, markdown and latex."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """The JSON object's other keys."""

    @property
    def document(self) -> dict[str, Any]:
        return {"results": self.results, **self.details}


def print_report(report: Report, output_format: str) -> None:
    if output_format == "json":
        print(json.dumps(report.document, ensure_ascii=False, allow_nan=False))
    elif output_format == "csv":
        sys.stdout.writelines(csv_lines(report.results))
    else:
        print_tables(report.tables, output_format)


def print_tables(tables: Iterable[Table], output_format: str) -> None:
    for position, table in enumerate(tables):
        if position:
            print()
        if output_format == "latex":
            print(*latex_lines(table), sep="\n")
        else:
            (_print_markdown if output_format == "markdown" else _print_terminal)(table)


def csv_lines(rows: Sequence[Row]) -> Iterator[str]:
    keys = list(dict.fromkeys(key for row in rows for key in row))
    yield ",".join(map(csv_field, keys)) + "\n"
    for row in rows:
        yield ",".join(_csv_cell(row.get(key)) for key in keys) + "\n"


def _csv_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool | list | tuple | dict):
        value = json.dumps(value)
    return csv_field(value) if isinstance(value, str) else str(value)


def _print_terminal(table: Table) -> None:
    """Laid out here, since Rich's own tables take a millisecond for each row."""
    room, gaps = shutil.get_terminal_size().columns, len(table.headings) - 1
    head = [[*map(terminal_text, table.headings)]]
    body = table.marked(terminal_text, {"best": "{}*", "tied": "{}=", "": "{} "})

    def widths() -> list[int]:
        return [max(map(cell_len, column)) for column in zip_longest(*head, *body, fillvalue="")]

    sizes = widths()
    gap = "  " if sum(sizes) + 2 * gaps <= room else " "  # It reads better than folded numbers.
    if sum(sizes) + gaps > room:
        upwards = zip_longest(*(heading.split(" ")[::-1] for heading in head[0]), fillvalue="")
        head = [*map(list, upwards)][::-1]
        sizes = widths()

    def line(cells: Sequence[str]) -> str:
        padding = (" " * (size - cell_len(cell)) for cell, size in zip(cells, sizes, strict=False))
        return gap.join(
            cell + spaces if position < table.text_columns else spaces + cell
            for position, (cell, spaces) in enumerate(zip(cells, padding, strict=False))
        ).rstrip()

    width = sum(sizes) + gaps * len(gap)
    wrapped = TextWrapper(max(room, width), break_long_words=False, break_on_hyphens=False).fill
    title = wrapped(terminal_text(table.title))
    print(title, *map(line, head), "─" * width, *map(line, body), sep="\n")
    if notes := [*table.notes, *table.advice, *table.legend("*", "=")]:
        print("", *(wrapped(terminal_text(note)) for note in notes), sep="\n")


def _print_markdown(table: Table) -> None:
    rule = [":--" if k < table.text_columns else "--:" for k in range(len(table.headings))]
    body = table.marked(markdown_text, {"best": "**{}**", "tied": "*{}*"})
    print(f"**{markdown_text(table.title)}**\n")
    for cells in [[*map(markdown_text, table.headings)], rule, *body]:
        print(f"| {' | '.join(cells)} |")
    for note in [*table.notes, *table.advice, *table.legend("Bold", "italic")]:
        print(f"\n{markdown_text(note)}")
