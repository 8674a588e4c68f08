"""The config's `bandit` section."""

from typing import Annotated

from msgspec import Meta

from rlsvdpp.config.section import Section


class BanditConfig(Section, frozen=True):
    T: Annotated[int, Meta(ge=1)] = 1000
