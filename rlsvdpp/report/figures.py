"""What all figures share. They are drawn without pyplot, so that no display is needed."""

from pathlib import Path
from textwrap import fill

from matplotlib import rc_context
from matplotlib.figure import Figure

from rlsvdpp.runtime.files import atomic_write
from rlsvdpp.runtime.progress import notes


def new_figure(title: str, width: float, height: float) -> Figure:
    figure = Figure(figsize=(width, height), dpi=130, layout="constrained")
    figure.suptitle(fill(title, int(11 * width)), parse_math=False, fontsize=11)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    """As PNG, and beside it as PDF and SVG."""
    with rc_context({"pdf.fonttype": 42}):  # Publishers refuse Type 3 fonts.
        for kind in ("png", "pdf", "svg"):
            with atomic_write(path.with_suffix(f".{kind}")) as stream:
                figure.savefig(stream, format=kind)
    notes.info("Figure: %s (also .pdf and .svg)", path)
