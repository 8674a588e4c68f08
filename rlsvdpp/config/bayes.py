"""The config's `bayes` section."""

from typing import Annotated

from msgspec import Meta

from rlsvdpp.config.section import Section


class BayesConfig(Section, frozen=True):
    n_factors: Annotated[int, Meta(ge=1, le=512)] | None = None
    """None means as many as the data can bear, from 14 to 46."""
    n_sweeps: Annotated[int, Meta(ge=2, le=100_000)] = 200
    n_neighbours: Annotated[int, Meta(ge=0, le=1024)] = 128
    """For each item. 0 leaves out the neighbour terms, and the pilot runs that weigh them."""
