"""Values that may mean "not rated" get a question, and real ratings do not."""

import re

import numpy as np
import pandas as pd
import pytest
from builders import read_ratings

from rlsvdpp.config.data import DataConfig
from rlsvdpp.runtime.errors import InputError

_random = np.random.default_rng(0)


def drawn(levels, weights=None, size=2000):
    chances = None if weights is None else np.array(weights) / sum(weights)
    return _random.choice(np.array(levels, float), size, p=chances)


def frame(values):
    rows = np.arange(len(values))
    return pd.DataFrame({"user": rows % 50, "item": rows // 50, "rating": values})


STARS = drawn(range(1, 6), [6, 11, 27, 34, 21])
OUT_OF_TEN = drawn(range(1, 11), [1, 1, 2, 3, 8, 9, 18, 24, 17, 17])
PLUS_MINUS_TEN = _random.uniform(-10, 10, 2000).round(2)


@pytest.mark.parametrize(
    ("ratings", "markers"),
    [
        (STARS, [99]),
        (STARS, [55]),
        (STARS, [9] * 30),
        (STARS, [-1] * 3),
        (STARS, [-2] * 3),
        (STARS, [0] * 900),
        (STARS, [0] * 220),
        (STARS, [98, 99] * 9),
        (STARS, [-999, 999]),
        (STARS - 1, [-1] * 600),
        (STARS, [-1, 0] * 600),
        (OUT_OF_TEN, [0] * 3000),
        (OUT_OF_TEN, [-1] * 400),
        (OUT_OF_TEN * 10, [255] * 5),
        (_random.uniform(1, 5, 2000), [0] * 20),
        (PLUS_MINUS_TEN, [99]),
        (PLUS_MINUS_TEN, [99] * 5000),
        (drawn([0, 1]), [99] * 4),
    ],
)
def test_a_marker_is_asked_about_and_both_answers_work(ratings, markers):
    rows = frame(np.append(ratings, markers))
    with pytest.raises(InputError, match=r"position 200\d, .*not rated") as caught:
        read_ratings(rows, DataConfig())
    offered = re.search(r"data\.unrated=\[(.+?)\]", str(caught.value))[1].split(",")
    unrated = tuple(map(float, offered))
    assert set(unrated) == set(markers)
    clean = read_ratings(frame(ratings), DataConfig())
    for scale in (None, (ratings.min(), ratings.max())):
        dropped = read_ratings(rows, DataConfig(unrated=unrated, scale=scale))
        assert dropped.checksum == clean.checksum
    for answer in (DataConfig(unrated=()), DataConfig(scale=(-1000, 1000))):
        assert len(read_ratings(rows, answer)) == len(rows)


REAL = {
    "rare clicks": lambda n: drawn([0, 1], [99, 1], n),
    "thumbs": lambda n: drawn([-1, 1], [1, 4], n),
    "thumbs or neither": lambda n: drawn([-1, 0, 1], [1, 8, 2], n),
    "a few zeros out of ten": lambda n: drawn(range(11), [2, 1, 1, 2, 3, 8, 9, 18, 24, 17, 15], n),
    "half stars from zero": lambda n: drawn(np.arange(11) / 2, None, n),
    "a popular -10": lambda n: _random.normal(-4, 6, n).clip(-10, 10).round(2),
    "whole numbers to ±10": lambda n: _random.normal(0, 9, n).clip(-10, 10).round(),
    "zero to 99": lambda n: drawn(range(100), None, n),
    "plays": lambda n: _random.zipf(1.7, n).clip(0, 10**9) - 1.0,
    "weights of events": lambda n: drawn([1, 3, 10], [90, 7, 3], n),
}


@pytest.mark.parametrize("kind", REAL)
def test_real_ratings_are_not_asked_about(kind):
    for size in [100, 300, 1000, 10_000] * 3:
        assert len(read_ratings(frame(REAL[kind](size)), DataConfig())) == size


def test_one_answer_does_not_hide_another_marker():
    rows = frame(np.append(STARS, [0] * 900 + [99]))
    with pytest.raises(InputError, match=r"unrated=\[0, 99\].*data\.scale=\[1, 99\]"):
        read_ratings(rows, DataConfig(unrated=(0,)))
