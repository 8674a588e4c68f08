"""Random float32 arrays from tables of 65,536 quantiles: several times faster than NumPy's."""

from functools import partial
from statistics import NormalDist

import numpy as np

from rlsvdpp.models.bayes.layout import gather
from rlsvdpp.runtime.arrays import Array

_SHARES = (np.arange(2**16) + 0.5) / 2**16


def _draw(quantiles: Array, rng: np.random.Generator, shape: int | tuple[int, ...]) -> Array:
    out = np.empty(shape, np.float32)
    picks = rng.bit_generator.random_raw(out.size // 4 + 1).view(np.uint16)
    gather(quantiles, picks[: out.size], out.ravel())
    return out


uniforms = partial(_draw, _SHARES.astype(np.float32))
exponentials = partial(_draw, -np.log(_SHARES).astype(np.float32))
normals = partial(_draw, np.array([*map(NormalDist().inv_cdf, _SHARES.tolist())], np.float32))
