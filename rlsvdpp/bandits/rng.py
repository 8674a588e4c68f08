"""Counter-based random numbers: a draw is a hash of what it is for, whatever was drawn before."""

import math
from typing import Any

import numpy as np

from rlsvdpp.bandits.state import Run, inlined
from rlsvdpp.runtime.arrays import Floats

# SplitMix64 (Steele, Lea and Flood 2014), with Stafford's multipliers.
_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)

# The 256-layer ziggurat (Marsaglia and Tsang 2000): where its tail starts, and a layer's area.
_TAIL = 3.6541528853610088
_AREA = 0.00492867323399


def _layer_edges() -> Floats:
    edges = [_AREA / math.exp(-(_TAIL**2) / 2), _TAIL]
    while len(edges) < 256:
        height = _AREA / edges[-1] + math.exp(-(edges[-1] ** 2) / 2)
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


_EDGES = _layer_edges()
_HEIGHTS = np.exp(-(_EDGES**2) / 2)


@inlined
def _hashed(counter: Any) -> Any:
    mixed = (counter ^ (counter >> np.uint64(30))) * _MULTIPLIERS[0]
    mixed = (mixed ^ (mixed >> np.uint64(27))) * _MULTIPLIERS[1]
    return np.int64(mixed ^ (mixed >> np.uint64(31)))


@inlined
def _fraction(counter: Any) -> float:
    return (_hashed(counter) >> 11) * 2.0**-53 + 0.5


@inlined
def reward_draw(run: Run, arm: int, offers: int) -> float:
    """A uniform number in [0, 1) that every policy meets at the same offer of the same arm."""
    return _fraction(run.reward_key + np.uint64((arm << 32) + offers) * _STRIDE)


@inlined
def change_draw(run: Run, arm: int, t: int, which: int) -> float:
    """The first or second of an arm's two numbers after round t. No reward uses their counters."""
    return _fraction(run.reward_key - np.uint64((arm << 32) + 2 * t + which) * _STRIDE)


@inlined
def start_round(run: Run, t: int) -> None:
    """Give the round a stretch of the policy's random stream to itself."""
    run.counter = run.choice_key + np.uint64(t << 32) * _STRIDE


@inlined
def uniform(run: Run) -> float:
    """The policy's next random number in [0, 1)."""
    run.counter += _STRIDE
    return _fraction(run.counter)


@inlined
def gamma_spread(shape: float) -> float:
    return 1 / math.sqrt(9 * shape - 3)


@inlined
def gamma(run: Run, shape: float, spread: float) -> float:
    """A Gamma(shape ≥ 1) draw by Marsaglia and Tsang's method; spread is gamma_spread(shape).

    With d = shape − 1/3 and y = spread · (a normal draw), d(1 + y)³ is accepted with probability
    exp(3d[ln(1 + y) − y + y²/2 − y³/3]). That is at least 1 − 3dy⁴ / (4 min(1, 1 + y)), so nearly
    every draw needs one hash and no logarithm.
    """
    d = shape - 1 / 3
    while True:
        run.counter += _STRIDE
        bits = _hashed(run.counter)
        layer = bits & 255
        z = (bits >> 32) * 2.0**-31 * _EDGES[layer]
        if abs(z) >= _EDGES[layer + 1]:
            first = uniform(run)
            if layer == 0:
                excess = -math.log(1 - first) / _TAIL
                while excess * excess > -2 * math.log(1 - uniform(run)):
                    excess = -math.log(1 - uniform(run)) / _TAIL
                z = math.copysign(_TAIL + excess, z)
            elif _HEIGHTS[layer] * (1 - first) + _HEIGHTS[layer + 1] * first > math.exp(-z * z / 2):
                continue
        y = spread * z
        root = 1 + y
        u = (bits & 0xFFFFFF00) * 2.0**-32
        if u * (root if root < 1.0 else 1.0) > 0.75 * d * (y * y) * (y * y) or (
            root > 0 and math.log(1 - u) < 3 * d * (math.log(root) - y * (1 - y / 2 + y * y / 3))
        ):
            return d * root * root * root
