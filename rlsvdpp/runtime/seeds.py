"""Random streams derived from names, so that the order of jobs cannot change a result."""

from zlib import crc32

import numpy as np


def random_stream(seed: int, *names: str | int) -> np.random.Generator:
    return np.random.default_rng([seed, *(crc32(str(name).encode()) for name in names)])
