"""The config's `bayes` section."""

from typing import Annotated

from msgspec import Meta

from rlsvdpp.config.section import Section


class BayesConfig(Section, frozen=True):
    n_factors: Annotated[int, Meta(ge=1, le=512)] = 30
    n_sweeps: Annotated[int, Meta(ge=2, le=100_000)] = 200
