"""A table as people read it, in any format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Table:
    """Cells formatted for people. The first `text_columns` align left, and the rest right."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    notes: Sequence[str] = ()
    advice: Sequence[str] = ()
    """Notes on what to run next, for which a paper has no use."""
    marks: Mapping[tuple[int, int], str] = field(default_factory=dict)
    """`best` or `tied`, by row and column."""

    def marked(self, escape: Callable[[str], str], styles: Mapping[str, str]) -> list[list[str]]:
        """The rows, escaped. The style '' is for the other cells of a column with marks."""
        rows = [[*map(escape, row)] for row in self.rows]
        for column in {column for _, column in self.marks}:
            for k, row in enumerate(rows):
                style = styles.get(self.marks.get((k, column), ""), "{}")
                row[column] = style.replace("{}", row[column])
        return rows

    def legend(self, best: str, tied: str) -> list[str]:
        ties = f"; {tied} is not significantly worse (paired, Holm, 5%)"
        return [f"{best} is the best{ties * ('tied' in self.marks.values())}."] * bool(self.marks)
