"""The same ratings in the forms that people have them."""

import bz2
import csv
import gzip
import io
import logging
import os
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from builders import read_ratings
from hypothesis import given, settings
from hypothesis import strategies as st

from rlsvdpp.config import load_config
from rlsvdpp.datasets.reading import read_requests, text
from rlsvdpp.runtime.errors import InputError

HEADER = ["userId", "movieId", "rating", "timestamp"]
_random = np.random.default_rng(0)
ROWS = [
    (str(k % 17), str(100 + k), int(_random.integers(0, 11)) / 2, int(_random.integers(8e8, 9e8)))
    for k in range(300)
]


def config(**data):
    return load_config(None, {"data": data}).data


def rows_of(ratings):
    times = [None] * len(ratings) if ratings.times is None else ratings.times
    users, items = ratings.user_ids[ratings.users], ratings.item_ids[ratings.items]
    return sorted(zip(users, items, ratings.values, times, strict=True))


def delimited(rows, separator=",", header=HEADER, end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in [header, *rows] if row)


def timed(spell, rows):
    cells = [(*row[:3], spell(datetime.fromtimestamp(row[3], UTC))) for row in rows]
    return delimited(cells, "\t")


def by_csv_module(rows, **options):
    stream = io.StringIO()
    csv.writer(stream, **options).writerows(rows)
    return stream.getvalue()


def parquet(rows):
    frame = pd.DataFrame(rows, columns=HEADER).astype({"userId": int, "movieId": "category"})
    return frame.assign(timestamp=pd.to_datetime(frame.timestamp, unit="s")).to_parquet()


FORMS = {
    "comma": delimited,
    "tab": lambda rows: delimited(rows, "\t", None),
    "pipe": lambda rows: delimited(rows, "|"),
    "space": lambda rows: delimited(rows, " ", None),
    "colons": lambda rows: delimited(rows, "::", None),
    "colons and clocks": lambda rows: timed(datetime.isoformat, rows).replace("\t", "::"),
    "aligned": lambda rows: "".join("{:>6} {:>6} {:>6} {} \n".format(*row) for row in rows),
    "padded": lambda rows: delimited(rows, " , "),
    "decimal commas": lambda rows: delimited(rows, ";").replace(".", ","),
    "decimal commas alone": lambda rows: delimited(rows, ";", None).replace(".", ","),
    "reordered": lambda rows: delimited(
        [(t, r, "a|b", i, u) for u, i, r, t in rows], header=["Date", "SCORE", "x", "asin", "User"]
    ),
    "recbole": lambda rows: delimited(
        rows, "\t", ["user_id:token", "item_id:token", "rating:float", "timestamp:float"]
    ),
    "quoted": lambda rows: by_csv_module([HEADER, *rows], quoting=csv.QUOTE_ALL),
    "reviews": lambda rows: by_csv_module(
        [[*HEADER, "review"], *((*row, 'Fine,\n1,2,"3",4\n') for row in rows)]
    ),
    "r row names": lambda rows: delimited([(k, *row) for k, row in enumerate(rows, 1)], " "),
    "pandas index": lambda rows: pd.DataFrame(rows, columns=HEADER).to_csv(),
    "empty rows": lambda rows: "\n" + delimited(rows, end="\n\n,,,\n  \n"),
    "trailing separators": lambda rows: delimited(rows, header=None, end=",\n"),
    "titles": lambda rows: "Ratings, all users\nExported,2024,,\n\n" + delimited(rows),
    "title alone": lambda rows: "# All of our ratings\n" + delimited(rows, header=None),
    "no last newline": lambda rows: delimited(rows).strip(),
    "old mac": lambda rows: delimited(rows, end="\r"),
    "excel csv": lambda rows: ("sep=;\r\n" + delimited(rows, ";", end="\r\n")).encode("utf-8-sig"),
    "excel text": lambda rows: delimited(rows, "\t", end="\r\n").encode("utf-16"),
    "excel titles": lambda rows: delimited(
        [(*row, "Amélie") for row in rows], header=[*HEADER, "title"]
    ).encode("cp1252"),
    "gzip": lambda rows: gzip.compress(delimited(rows).encode()),
    "bzip2": lambda rows: bz2.compress(delimited(rows).encode()),
    "parquet": parquet,
    "milliseconds": lambda rows: delimited([(*row[:3], row[3] * 1000) for row in rows]),
    "nanoseconds": lambda rows: delimited([(*row[:3], row[3] * 10**9) for row in rows]),
    "zone": lambda rows: timed(
        lambda time: time.astimezone(timezone(timedelta(hours=5.5))).isoformat(), rows
    ),
    "goodreads": lambda rows: timed(
        lambda time: f"{time.astimezone(timezone(timedelta(hours=-7))):%a %b %d %T %z %Y}", rows
    ),
}
for _form in (
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%d %H:%M:%S UTC",
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%Y %I:%M:%S %p",
    "%d.%m.%y %H:%M:%S",
    "%Y/%m/%d %H:%M:%S",
    "%B %d, %Y at %H:%M:%S",
    "%d-%b-%y %H:%M:%S",
    "%Y%m%d%H%M%S",
):
    FORMS[_form] = lambda rows, form=_form: timed(lambda time: time.strftime(form), rows)


@pytest.mark.parametrize("block", [1000, 2**20])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_ratings(file, monkeypatch, form, block):
    monkeypatch.setattr(text, "_BLOCK", block)
    assert rows_of(read_ratings(file(FORMS[form](ROWS)), config())) == sorted(ROWS)


@pytest.mark.parametrize("form", ["decimal commas", "excel text", "parquet", "%d/%m/%Y %H:%M:%S"])
def test_ml_100k_in_other_forms(file, real_data, form):
    clean = real_data / "ml-100k" / "u.data"
    rows = [
        (u, i, float(r), int(t))
        for u, i, r, t in map(str.split, clean.read_text().split("\n")[:-1])
    ]
    expected = read_ratings(clean, config())
    assert rows_of(expected) == sorted(rows)
    assert read_ratings(file(FORMS[form](rows[::-1])), config()).checksum == expected.checksum


@pytest.mark.parametrize("form", ["reviews", "aligned"])
def test_common_awkward_text_is_not_parsed_row_by_row(file, monkeypatch, form):
    monkeypatch.setattr(text, "_BLOCK", 1000)
    monkeypatch.delattr(text._Parser, "_by_rows")
    assert rows_of(read_ratings(file(FORMS[form](ROWS)), config())) == sorted(ROWS)


def test_ids_are_text(file):
    ids = ["007", "7", "7.0", "NA", "null", "1e5", "[red]x", "张三", "=1+1", "#1", 'a"b', "a,b"]
    rows = [(name, name, 1.0, None) for name in ids]
    content = by_csv_module([HEADER[:3], *(row[:3] for row in rows)])
    assert rows_of(read_ratings(file(content), config())) == sorted(rows)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.tuples(
            *[st.text('ab07 ,;"\n|:#é', min_size=1, max_size=5).filter(lambda s: s == s.strip())]
            * 2,
            st.floats(-10, 10),
            st.integers(10**9, 2 * 10**9),
        ),
        min_size=1,
        max_size=20,
    ),
    st.sampled_from(",;\t|"),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(by_csv_module([HEADER, *rows], delimiter=separator).encode())
    assert rows_of(read_ratings(path, config())) == sorted(rows)


@pytest.mark.parametrize(
    ("content", "data", "expected"),
    [
        ("9,a,b,−2.5,x\n", {"columns": {"user": 2, "item": 1, "rating": 3, "time": 0}}, (-2.5, 9)),
        ("who,what,mark\nb,a,0\n", {"columns": {"user": "who", "item": 1, "rating": 2}}, (0, None)),
        ("user,item,rating,time\nb,a,1,?\n", {"columns.time": "none"}, (1, None)),
        ("b,a,4,01/02/1970\n", {"date_order": "day-first"}, (4, 31 * 86400)),
        ("b,a,4,01/02/1970\n", {"date_order": "month-first"}, (4, 86400)),
        ("b,a,4,70/01/02\n", {"date_order": "year-first"}, (4, 86400)),
        ("b,a,4,25570.5\n", {"time_unit": "excel-days"}, (4, 1.5 * 86400)),
        ("b,a,4,1500\n", {"time_unit": "ms"}, (4, 1.5)),
        ("b,a,4,1970-01-01 00:00:01.25\n", {}, (4, 1.25)),
        ("b,a,4,19700103\n", {}, (4, 2 * 86400)),
        ("b;a;1,250\n", {"decimal": "comma"}, (1.25, None)),
        ("b;a;1,250\n", {"decimal": "point"}, (1250, None)),
        ("b~~a~~3\n", {"separator": "~~"}, (3, None)),
        (
            "0,1,2\nb,a,3\n",
            {"header": True, "columns": {"user": 0, "item": 1, "rating": 2}},
            (3, None),
        ),
        ('user,item,rating,note\nb,a,3,"x\n', {"quotes": False}, (3, None)),
        ("用户,物品,评分\nb,a,3\n".encode("gbk"), {"encoding": "gbk"}, (3, None)),
    ],
)
def test_settings_settle_how_a_file_is_read(file, content, data, expected):
    assert rows_of(read_ratings(file(content), config(**data))) == [("b", "a", *expected)]


def test_one_line_says_what_was_understood(file, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("rlsvdpp"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("rlsvdpp"), "propagate", False)
    content = "title,movieId,user,stars,date\nx,1,a,0,13/01/2020\nx,1,a,4.5,01/02/2020\n"
    with caplog.at_level(logging.INFO, "rlsvdpp"):
        assert len(read_ratings(file(content), config())) == 2
    assert caplog.messages == [
        "ratings: 2 ratings from 0 to 4.5, 1 user, 1 item, 2020-01-13 to 2020-02-01, "
        "1 repeated pair. Columns: user 'user', item 'movieId', rating 'stars', "
        "time 'date' (day-first dates); ignored 'title'."
    ]


@pytest.mark.parametrize("form", ["tab", "colons", "quoted", "decimal commas", "colons and clocks"])
def test_a_clean_file_is_read_without_pandas_or_numba(file, form):
    script = (
        "import pathlib, sys; from rlsvdpp.config.data import DataConfig;"
        "from rlsvdpp.datasets.sources import load_ratings;"
        "print(len(load_ratings(DataConfig(source=sys.argv[1]), pathlib.Path()).ratings),"
        "'pandas' in sys.modules, 'numba' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, file(FORMS[form](ROWS))])
    assert output.split() == [b"300", b"False", b"False"]


def requests_of(requests):
    users, items = requests.user_ids[requests.users], requests.item_ids[requests.items]
    times = [None] * len(users) if requests.times is None else requests.times
    times = [None if time is None or np.isnan(time) else time for time in times]
    return list(zip(users, items, times, strict=True))


@pytest.mark.parametrize(
    ("content", "time"),
    [
        ("z,y\n007,x\nz,y\n", None),
        ("item\tuser\ny\tz\nx\t007\ny\tz\n", None),
        ("z,y,4\n007,x,5\nz,y,1\n", None),
        ("z,y,\n007,x,900000000\nz,y,\n", 9e8),
        ("z,y\n007,x,900000000\nz,y", 9e8),
        ("z::y::4::\n007::x::5::900000000\nz::y::1::\n", 9e8),
        ("user,item,rating,date\nz,y,?,\n\n007,x,,2 Jan 1970\nz,y,,\n", 86400),
    ],
)
def test_requests_keep_their_order_and_ignore_ratings(file, content, time):
    expected = [("z", "y", None), ("007", "x", time), ("z", "y", None)]
    assert requests_of(read_requests(file(content), config())) == expected


def test_requests_need_no_time_column_that_the_ratings_had(file):
    data = config(columns={"user": 1, "item": 0, "rating": 2, "time": 3})
    assert requests_of(read_requests(file("a,b\n"), data)) == [("b", "a", None)]


@pytest.mark.parametrize("content", ["a,b,500\n", "user,what\na,b\n", "who,what\n1,2\n"])
def test_unclear_columns_of_pairs_are_not_guessed(file, content):
    with pytest.raises(InputError, match=r"data\.columns"):
        read_requests(file(content), config())


def test_requests_from_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a b\n")))
    assert requests_of(read_requests(Path("-"), config())) == [("a", "b", None)]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("form", ["comma", "gzip", "parquet"])
def test_ratings_from_a_pipe(tmp_path, file, form):
    os.mkfifo(pipe := tmp_path / "pipe")
    content = file(FORMS[form](ROWS)).read_bytes()
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert rows_of(read_ratings(pipe, config())) == sorted(ROWS)


FRAMES = {
    "plain": lambda frame: frame,
    "integers": lambda frame: frame.astype({"userId": "uint8", "movieId": int}),
    "floats": lambda frame: frame.astype({"userId": float, "rating": "float32"}),
    "nullable": lambda frame: frame.astype({"userId": int}).convert_dtypes(),
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda frame: frame.astype("category"),
    "mixed": lambda frame: frame.assign(userId=[u if u < "5" else int(u) for u in frame.userId]),
    "text": lambda frame: frame.astype(str),
    "index": lambda frame: frame.set_index(["userId", "movieId"]),
    "unnamed": lambda frame: frame.set_axis(range(4), axis=1),
    "zoned": lambda frame: frame.assign(
        timestamp=pd.to_datetime(frame.timestamp, unit="s", utc=True).dt.tz_convert("Asia/Tokyo")
    ),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_frames_mean_what_files_do(kind):
    frame = FRAMES[kind](pd.DataFrame(ROWS, columns=HEADER))
    before = frame.copy()
    assert rows_of(read_ratings(frame, config())) == sorted(ROWS)
    assert requests_of(read_requests(frame, config())) == [(u, i, t) for u, i, _, t in ROWS]
    pd.testing.assert_frame_equal(frame, before)


def test_a_frame_of_requests_may_lack_some_times():
    frame = pd.DataFrame({"user": [1, 2], "item": [3, 4], "time": pd.to_datetime([None, 10**9])})
    assert requests_of(read_requests(frame, config())) == [("1", "3", None), ("2", "4", 1)]
    assert requests_of(read_requests(frame[:0], config())) == []


def _read(tmp_path, content):
    (tmp_path / "r.csv").write_text(content)
    return rows_of(read_ratings(tmp_path / "r.csv", config()))


@pytest.mark.parametrize("day", ["%Y-%m-%d", "%m/%d/%Y", "%Y%m%d", "%Y-%m-%d 00:00:00"])
@pytest.mark.parametrize("clock", ["%H:%M:%S", "%I:%M:%S %p"])
def test_a_date_and_a_time_column_make_one_time(tmp_path, day, clock):
    moments = [datetime.fromtimestamp(row[3], UTC) for row in ROWS]
    rows = [
        (moment.strftime(clock), *row[:3], moment.strftime(day))
        for row, moment in zip(ROWS, moments, strict=True)
    ]
    header = ["Time", *HEADER[:3], "Date"]
    assert _read(tmp_path, delimited([*rows, [""] * 5], header=header)) == sorted(ROWS)
    typed = pd.DataFrame(rows, columns=header).assign(
        Time=[moment.time() for moment in moments],
        Date=pd.to_datetime([moment.date() for moment in moments]),
    )
    for times in (typed.Time, pd.to_timedelta(typed.Time.astype(str))):
        assert rows_of(read_ratings(typed.assign(Time=times), config())) == sorted(ROWS)


@pytest.mark.parametrize("other", ["review_id", "average_rating", "content_rating"])
def test_a_bystander_is_not_taken_for_the_item_or_the_rating(tmp_path, other):
    assert _read(tmp_path, f"{other},user,title,stars\n7,ann,Up,4\n") == [("ann", "Up", 4, None)]


def test_row_names_from_r_may_have_gaps(tmp_path):
    rows = [(f'"{3 * k + 2}"', *row, '"a note"') for k, row in enumerate(ROWS)]
    header = [f'"{name}"' for name in [*HEADER, "note"]]
    assert _read(tmp_path, delimited(rows, " ", header)) == sorted(ROWS)


def test_the_users_own_score_wins_over_the_crowds(tmp_path):
    content = "username,anime_id,title,score,my_score\nann,21,One Piece,8.54,9\n"
    assert _read(tmp_path, content) == [("ann", "21", 9, None)]
