"""A ranker that learns from the order of users' items. docs/sequence.md gives the method."""

from rlsvdpp.models.sequence.model import Sequence

__all__ = ["Sequence"]
