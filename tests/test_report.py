import pytest

from rlsvdpp.report.output import Table, print_tables
from rlsvdpp.report.text import csv_field, latex_text, markdown_text, terminal_text

TABLE = Table("a_b", ["Model", "α"], [["50% & up", "-0.5"]], notes=["Note."])


@pytest.mark.parametrize(
    ("escape", "text", "expected"),
    [
        (csv_field, "=1+1", "'=1+1"),
        (csv_field, " @SUM(A1)", "' @SUM(A1)"),
        (csv_field, "-2+3", "'-2+3"),
        (csv_field, "-2", "-2"),
        (csv_field, 'a;"b"\n', '"a;""b""\n"'),
        (terminal_text, "\x1b[31mx\n张", r"\x1b[31mx\n张"),
        (markdown_text, "a|<b>*c*", r"a\|\<b\>\*c\*"),
        (latex_text, r"\input{x} $a--b", r"\textbackslash{}input\{x\} \$a-{}-b"),
    ],
)
def test_text_stays_text(escape, text, expected):
    assert escape(text) == expected


def test_markdown(capsys):
    print_tables([TABLE], "markdown")
    lines = [
        "**a\\_b**",
        "",
        "| Model | α |",
        "| :-- | --: |",
        "| 50% \\& up | -0.5 |",
        "",
        "Note.",
    ]
    assert capsys.readouterr().out.splitlines() == lines


def test_latex(capsys):
    print_tables([TABLE], "latex")
    assert capsys.readouterr().out.splitlines()[3:-1] == [
        r"\caption{a\_b. Note.}",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"Model & $\alpha$ \\",
        r"\midrule",
        r"50\% \& up & $-$0.5 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
