"""One report in each of the five formats."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rlsvdpp.report.text import csv_field, latex_text, markdown_text, terminal_text

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    """Cells formatted for people. The first `text_columns` align left, and the rest right."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    notes: Sequence[str] = ()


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
    from rich import box
    from rich.console import Console
    from rich.measure import Measurement
    from rich.table import Table as Grid

    console = Console(markup=False, emoji=False, highlight=False)
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for position, heading in enumerate(table.headings):
        is_text = position < table.text_columns
        grid.add_column(terminal_text(heading), justify="left" if is_text else "right")
    for row in table.rows:
        grid.add_row(*map(terminal_text, row))

    def excess() -> int:
        unbounded = console.options.update_width(10_000)
        return Measurement.get(console, unbounded, grid).maximum - console.width

    if excess() > 0:
        grid.padding = 0  # Narrower gaps read better than folded numbers.
    if excess() > 0:
        for column, heading in zip(grid.columns, table.headings, strict=True):
            column.header = terminal_text(heading).replace(" ", "\n")
    console.width += max(excess(), 0)  # The terminal may wrap a line, but no number is cut.
    console.print(terminal_text(table.title), style="bold")
    console.print(grid)
    if table.notes:
        console.print()
    for note in table.notes:
        console.print(terminal_text(note))


def _print_markdown(table: Table) -> None:
    rule = [":--" if k < table.text_columns else "--:" for k in range(len(table.headings))]
    header, *body = ([*map(markdown_text, row)] for row in [table.headings, *table.rows])
    print(f"**{markdown_text(table.title)}**\n")
    for cells in [header, rule, *body]:
        print(f"| {' | '.join(cells)} |")
    for note in table.notes:
        print(f"\n{markdown_text(note)}")


def _print_latex(table: Table) -> None:
    header, *body = (
        " & ".join(map(latex_text, row)) + r" \\" for row in [table.headings, *table.rows]
    )
    alignment = ("l" * table.text_columns).ljust(len(table.headings), "r")
    caption = latex_text(" ".join([f"{table.title}.", *table.notes]))
    opening = [r"\begin{table}", r"\centering", r"\small", rf"\caption{{{caption}}}"]
    grid = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *body]
    print(*opening, *grid, r"\bottomrule", r"\end{tabular}", r"\end{table}", sep="\n")


_PRINTERS: dict[str, Callable[[Table], None]] = {
    "table": _print_terminal,
    "markdown": _print_markdown,
    "latex": _print_latex,
}
