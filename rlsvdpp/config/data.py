"""The config's `data` section: which ratings, and how to read them."""

from rlsvdpp.config.section import Section

DEMO = "demo"


class Columns(Section, frozen=True):
    """Header names, or positions from 0."""

    user: int | str | None = None
    item: int | str | None = None
    rating: int | str | None = None
    time: int | str | None = None


class DataConfig(Section, frozen=True):
    source: str = DEMO
    test: str | None = None
    columns: Columns = Columns()
    scale: tuple[float, float] | None = None
