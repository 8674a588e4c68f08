"""What all figures share. They are drawn without pyplot, so that no display is needed."""

from pathlib import Path

from matplotlib.figure import Figure

from rlsvdpp.runtime.files import atomic_write
from rlsvdpp.runtime.progress import notes


def new_figure(title: str, width: float, height: float) -> Figure:
    figure = Figure(figsize=(width, height), dpi=130, layout="constrained")
    figure.suptitle(title, parse_math=False)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_write(path) as stream:
        figure.savefig(stream, format=path.suffix.removeprefix(".").lower())
    notes.info("Figure: %s", path)
