"""A table that fits the width of an `article` page, and breaks over pages."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

from rlsvdpp.report.table import Table
from rlsvdpp.report.text import latex_text

_PAGE, _GAP = 345, 6
"""In points."""
_SIZES = {"small": 4.7, "footnotesize": 4.3, "scriptsize": 4.05, "tiny": 3.45}
"""The width of a digit."""
_LONGEST_TEXT = 30
_LONG_WORD = re.compile(r"\\[A-Za-z]+|(\\_|/|[^\W_]{16})")


def latex_lines(table: Table) -> Iterator[str]:
    """It needs the packages booktabs and longtable. Columns that do not fit get a further table."""
    heads = [_lines(heading) for heading in table.headings]
    columns = [[*head, *(row[k] for row in table.rows)] for k, head in enumerate(heads)]
    widths = [max(map(_width, cells)) for cells in columns]
    for _, column in table.marks:
        widths[column] = 1.15 * max(map(_width, columns[column]))
    kinds = [
        f"p{{{_LONGEST_TEXT / 2}em}}" if width > _LONGEST_TEXT else "lr"[k >= table.text_columns]
        for k, width in enumerate(widths)
    ]
    widths = [min(width, _LONGEST_TEXT) for width in widths]

    def size_for(part: Sequence[int]) -> str | None:
        room, needed = _PAGE - _GAP * (len(part) - 1), sum(widths[k] for k in part)
        return next((size for size, digit in _SIZES.items() if digit * needed <= room), None)

    keys = [
        k for k in range(table.text_columns) if k == 0 or sum(widths[: k + 1]) < 2 * _LONGEST_TEXT
    ]
    parts = [keys[:]]
    for k in range(len(keys), len(widths)):
        if not size_for([*parts[-1], k]):
            parts.append(keys[:])
        parts[-1].append(k)
    head = [
        latex_text(" ".join(lines))
        if len(lines) == 1 or kind.startswith("p")
        else rf"\shortstack[{kind}]{{" + r"\\".join(map(latex_text, lines)) + "}"
        for lines, kind in zip(heads, kinds, strict=True)
    ]
    body = table.marked(latex_text, {"best": r"\textbf{{}}", "tied": r"\underline{{}}"})
    for row, k in product([head, *body], range(len(kinds))):
        if kinds[k].startswith("p"):
            row[k] = r"\raggedright\let\\\tabularnewline " + _LONG_WORD.sub(_with_break, row[k])
    caption = " ".join([f"{table.title}.", *table.notes, *table.legend("Bold", "underlined")])
    label = "tab:" + "-".join(re.findall("[a-z0-9]+", table.title.lower().replace("++", "pp")))
    for number, part in enumerate(parts):
        header, *rows = (" & ".join(row[k] for k in part) + r" \\" for row in [head, *body])
        text = latex_text(f"{table.title} (continued)." if number else caption)
        size = size_for(part) or "tiny"
        yield rf"\begingroup\{size}\setlength{{\tabcolsep}}{{{_GAP // 2}pt}}"
        yield rf"\begin{{longtable}}{{@{{}}{''.join(kinds[k] for k in part)}@{{}}}}"
        yield rf"\caption{{{text}}}\label{{{label}{f'-{number + 1}' * bool(number)}}} \\"
        for end in (r"\endfirsthead", r"\endhead"):
            yield from (r"\toprule", header, r"\midrule", end)
        yield from (r"\bottomrule", r"\endfoot", *rows, r"\end{longtable}", r"\endgroup")


def _lines(heading: str) -> list[str]:
    return heading.split(" ", 1) if len(heading) > 12 else [heading]


def _with_break(match: re.Match[str]) -> str:
    return match[0] + r"\allowbreak{}" * bool(match[1])


def _width(text: str) -> float:
    """In digits' widths, erring on the wide side."""
    narrow, wide = (sum(map(text.count, each)) for each in ("il.,:;[]() ", "mwMW+-%@=±"))
    return len(text) - 0.35 * narrow + 0.65 * wide + 0.5 * sum(map(str.isupper, text))
