"""One report in each of the five formats."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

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


def print_report(report: Report, output_format: str) -> None:
    if output_format == "json":
        sys.stdout.write(json_text({"results": report.results, **report.details}))
    elif output_format == "csv":
        sys.stdout.writelines(csv_lines(report.results))
    else:
        print_tables(report.tables, output_format)


def print_tables(tables: Iterable[Table], output_format: str) -> None:
    for position, table in enumerate(tables):
        if position:
            print()
        _PRINTERS[output_format](table)


def json_text(document: Any) -> str:
    return json.dumps(document, ensure_ascii=False, allow_nan=False) + "\n"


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
    from rich.cells import cell_len
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    head = [[*map(terminal_text, table.headings)]]
    body = table.marked(terminal_text, {"best": "{}*", "tied": "{}=", "": "{} "})

    def widths() -> list[int]:
        return [max(map(cell_len, column)) for column in zip_longest(*head, *body, fillvalue="")]

    gap = "  "
    if sum(widths()) + 2 * (len(table.headings) - 1) > console.width:
        gap = " "  # Narrower gaps read better than folded numbers.
    if sum(widths()) + len(table.headings) - 1 > console.width:
        upwards = zip_longest(*(heading.split(" ")[::-1] for heading in head[0]), fillvalue="")
        head = [*map(list, upwards)][::-1]
    sizes = widths()

    def line(cells: Sequence[str]) -> str:
        padding = (" " * (size - cell_len(cell)) for cell, size in zip(cells, sizes, strict=False))
        return gap.join(
            cell + spaces if position < table.text_columns else spaces + cell
            for position, (cell, spaces) in enumerate(zip(cells, padding, strict=False))
        )

    width = cell_len(line(head[0]))
    console.width = max(console.width, width)  # The terminal may wrap a line, but no number is cut.
    console.print(terminal_text(table.title), *map(line, head), style="bold", sep="\n")
    print(("-" if console.options.ascii_only else "─") * width, *map(line, body), sep="\n")
    if notes := [*table.notes, *table.advice, *table.legend("*", "=")]:
        console.print("", *map(terminal_text, notes), sep="\n")


def _print_markdown(table: Table) -> None:
    rule = [":--" if k < table.text_columns else "--:" for k in range(len(table.headings))]
    body = table.marked(markdown_text, {"best": "**{}**", "tied": "*{}*"})
    print(f"**{markdown_text(table.title)}**\n")
    for cells in [[*map(markdown_text, table.headings)], rule, *body]:
        print(f"| {' | '.join(cells)} |")
    for note in [*table.notes, *table.advice, *table.legend("Bold", "italic")]:
        print(f"\n{markdown_text(note)}")


_PRINTERS: dict[str, Callable[[Table], None]] = {
    "table": _print_terminal,
    "markdown": _print_markdown,
    "latex": lambda table: print(*latex_lines(table), sep="\n"),
}
