"""Users' text stays text: no format may read it as markup, a formula or a terminal command."""

import re

from rlsvdpp.runtime.text import CONTROL

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "α": r"$\alpha$",
        "γ": r"$\gamma$",
        "±": r"$\pm$",
        "×": r"$\times$",
        "−": "$-$",
        "≥": r"$\geq$",
        "…": r"\ldots{}",
    }
)


def terminal_text(text: str) -> str:
    return CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def csv_field(text: str) -> str:
    """Quoted where needed, with an apostrophe before what a spreadsheet would run."""
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text
    # A semicolon or tab is the separator in some spreadsheets.
    return '"' + text.replace('"', '""') + '"' if re.search('[",;\t\r\n]', text) else text


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", terminal_text(text))


def latex_text(text: str) -> str:
    # A hyphen before a number is a minus sign; doubled hyphens would merge into a dash.
    text = re.sub(r"(?<![\w-])-(?=\d)", "−", terminal_text(text))
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))
