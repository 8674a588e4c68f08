"""Tables other than ratings, and files read as the training file was."""

import msgspec
import numpy as np
import pandas as pd
import pytest
from test_reading import config, delimited, requests_of, rows_of

from rlsvdpp.config.data import Columns, DataConfig
from rlsvdpp.datasets.reading import (
    ITEM,
    TIME,
    Role,
    read_columns,
    read_history,
    read_items,
    read_rating_file,
    read_requests,
)
from rlsvdpp.runtime.errors import InputError

LOG = (
    ITEM,
    Role("click", "number", ("click clicked", "reward"), bounds=(0, 1)),
    TIME,
    Role("propensity", "number", required=False),
)


def test_a_log_keeps_its_order_and_its_repeats(file):
    path = file("Reward;p;Item ID\n1;0,5;b\n\nFALSE;0,25;a\n1;0,5;b\n")
    rows = read_columns(path, config(columns={"propensity": "p"}), LOG)
    assert rows.ids["item"][rows.values["item"]].tolist() == ["b", "a", "b"]
    assert rows.values["click"].tolist() == [1, 0, 1]
    assert rows.values["propensity"].tolist() == [0.5, 0.25, 0.5]
    assert "time" not in rows.values
    assert "line 4, column 'p': odd" in str(rows.error("propensity", 1, "odd"))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("item,click\na,1\na,2\n", "line 3, column 'click': the click '2' is outside"),
        ("item,click,clicked\na,1,1\n", "could be 'click'.*data.columns.click"),
        ("item,shown\na,1\n", "no column named like the click"),
        ("a,1,2\nb,0,3\n", "{item: _, click: _, time: _, propensity: _}"),
    ],
)
def test_an_unclear_log_is_refused(file, content, expected):
    with pytest.raises(InputError, match=expected):
        read_columns(file(content), config(), LOG)


def test_blank_cells_where_a_role_allows_them(file):
    roles = (
        ITEM,
        Role("impressions", "number", blanks=True),
        Role("clicks", "number", blanks=True),
    )
    frame = pd.DataFrame({"item": ["a", "new"], "clicks": [2, None], "impressions": [9, None]})
    for source in (frame, file("a,9,2\nnew")):
        rows = read_columns(source, config(), roles)
        np.testing.assert_equal(
            [rows.values[r.name] for r in roles[1:]], [[9, np.nan], [2, np.nan]]
        )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("7\n007\n7\n", {"7": "", "007": ""}),
        ("movieId\n7\n", {"7": ""}),
        ("Toy Story\nBig Fish\n", {"Toy Story": "", "Big Fish": ""}),
        ("Up\nI, Robot\nHeat\n", {"Up": "", "I, Robot": "", "Heat": ""}),
        ('movieId,title,genres\n7,"I, Robot",a|b\n8,,c\n', {"7": "I, Robot", "8": ""}),
        ("name,id\nUp,7\n", {"7": "Up"}),
        (b"7::Up (2009)::a|b\n8::Am\xe9lie::c|d\n", {"7": "Up (2009)", "8": "Am?lie"}),
    ],
)
def test_lists_of_items(file, content, expected):
    assert read_items(file(content)) == expected


@pytest.fixture
def trained(file):
    """What a model file keeps, as keywords for the next file."""

    def read(content, **data):
        found = read_rating_file(file(content), config(**data))
        stored = msgspec.json.decode(msgspec.json.encode(found.reading), type=DataConfig)
        return {"remembered": stored, "train": found.ratings}

    return read


@pytest.mark.parametrize(
    ("training", "data", "pairs", "time"),
    [
        ("user,movieId,workId,rating\na,z,b,1\n", {"columns.item": "workId"}, None, None),
        ("user,item,rating,on\na,b,1,900000000\n", {"columns.time": "on"}, None, 9e8),
        ("x,y,z\nb,a,1\n", {"columns": {"user": 1, "item": 0, "rating": 2}}, None, None),
        ("b,a,1,900000000\n", {"columns": {"user": 1, "item": 0}}, None, 9e8),
        ("a,b,7,1\n", {"columns": {"rating": 3, "time": 2}}, None, 7),
        ("user,item,time\na,b,7\n", {}, "a,b,7\n", 7),
        ("item,user,rating\nb,a,1\n", {}, "b,a,1\n", None),
        ("b,a,1\n", {"columns": {"user": 1, "item": 0}}, "b,a\n", None),
        ("a,b,1,13/01/1970\n", {}, "user,item,date\na,b,02/01/1970\n", 86_400),
        ("a,b,1,13/01/1970\n", {}, "a,b,01/13/1970\n", 12 * 86_400),
        ("a,b,1,25570\n", {"time_unit": "excel-days"}, None, 86_400),
        ("a,b,1,25570\n", {"time_unit": "excel-days"}, "a,b,900000000\n", 9e8),
        ("a,b,1,900000000000\n", {"time_unit": "ms"}, "a,b,900000000\n", 9e8),
        ("a~b~1\n", {"separator": "~"}, None, None),
        ("用户,物品,评分\na,b,3\n".encode("gbk"), {"encoding": "gbk"}, None, None),
        ("用户,物品,评分\na,b,3\n".encode("gbk"), {"encoding": "gbk"}, "物品,用户\nb,a\n", None),
        ("user,item,rating,date,time\na,b,1,1970-01-02,00:01\n", {}, None, 86_460),
    ],
)
def test_pairs_are_read_as_the_training_file_was(file, trained, training, data, pairs, time):
    model = trained(training, **data)
    for content, expected in (pairs or training, time), ("a\tb\n", None), ("item;user\nb;a", None):
        assert requests_of(read_requests(file(content), config(), **model)) == [
            ("a", "b", expected)
        ]


def test_settings_win_over_what_is_remembered(file, trained):
    content = "user,movieId,workId,rating,date\na,z,b,1,02/01/1970\n"
    model = trained(content, columns={"item": "workId"}, date_order="day-first")
    data = config(columns={"item": "movieId"}, date_order="month-first")
    assert requests_of(read_requests(file(content), data, **model)) == [("a", "z", 31 * 86_400)]
    with pytest.raises(InputError, match="item was 'workId', not 'movieId'"):
        read_requests(file("user,movieId\na,z\n"), config(), **model)


@pytest.mark.parametrize("knows_only_ids", [False, True])
def test_pairs_that_work_both_ways_round_are_refused(file, trained, knows_only_ids):
    model = trained("1,2,5\n2,1,4\n", columns={"user": 1, "item": 0})
    if knows_only_ids:
        model["remembered"] = DataConfig(columns=Columns(user=1, item=0))
    with pytest.raises(InputError, match="user: 1, item: 0"):
        read_requests(file("1,2\n"), config(), **model)


def test_a_history_needs_no_ratings_or_times_and_gets_no_question(file, trained):
    model = trained("b;a;4;900000000\n", columns={"user": 1, "item": 0}, unrated=[0])
    bare = read_history(file("user,item\nnew,b\n"), config(), **model)
    assert rows_of(bare.ratings) == [("new", "b", 1, None)] and not bare.has_ratings
    rows = [("b", f"n{k}", rating, 9 * 10**8) for k, rating in enumerate([0, 99, *[1, 2, 3] * 20])]
    full = read_history(file(delimited(rows, ";", None)), config(), **model)
    assert rows_of(full.ratings) == sorted((u, i, r, t) for i, u, r, t in rows[1:])
