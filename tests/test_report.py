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


def test_a_narrow_terminal_stacks_headings_and_cuts_no_number_or_path(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "12")
    table = Table(
        "t", ["Model", "Test RMSE"], [["张", "0.8123"]], notes=["Kept in runs/fits/a-b.npz"]
    )
    print_tables([table], "table")
    lines = ["t", "        Test", "Model   RMSE", "─" * 12, "张    0.8123", "", "Kept in"]
    assert capsys.readouterr().out.splitlines() == [*lines, "runs/fits/a-b.npz"]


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
    lines = capsys.readouterr().out.splitlines()
    assert lines[1:6] == [
        r"\begin{longtable}{@{}lr@{}}",
        r"\caption{a\_b. Note.}\label{tab:a-b} \\",
        r"\toprule",
        r"Model & $\alpha$ \\",
        r"\midrule",
    ]
    assert lines[-3] == r"50\% \& up & $-$0.5 \\"


def test_latex_marks_the_best_and_leaves_out_advice(capsys):
    marks = {(0, 1): "best", (1, 1): "tied"}
    rows = [["a", "1"], ["b", "2"], ["c", "3"]]
    print_tables([Table("t", ["Model", "RMSE"], rows, advice=["Add --set."], marks=marks)], "latex")
    text = capsys.readouterr().out
    assert "a & \\textbf{1} \\\\\nb & \\underline{2} \\\\\nc & 3" in text
    assert "Add" not in text


def test_columns_too_wide_for_a_page_go_into_a_further_table(capsys):
    headings = ["Model", *(f"Set {k}" for k in range(20))]
    print_tables([Table("t", headings, [["a", *["0.1234"] * 20]])], "latex")
    text = capsys.readouterr().out
    assert (text.count(r"\begin{longtable}"), text.count("0.1234")) == (2, 20)
