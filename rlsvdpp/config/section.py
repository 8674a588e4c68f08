"""The base class of every config section."""

import msgspec


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Frozen and hashable. `__post_init__` may raise ValueError for keys at odds."""
