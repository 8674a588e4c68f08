"""Bad or ambiguous ratings are refused with the place, the value and the way on."""

import gzip
import random
import re

import pandas as pd
import pytest
from builders import read_ratings

from rlsvdpp.config import load_config
from rlsvdpp.config.data import DataConfig
from rlsvdpp.datasets.reading import collect, layout, text
from rlsvdpp.runtime import machine
from rlsvdpp.runtime.errors import InputError, RlsvdppError

GOOD = "user,item,rating,time\n" + "".join(f"u{k},i{k},3,{9 * 10**8 + k}\n" for k in range(100))


def refusal(tmp_path, content, **data):
    path = tmp_path / "r.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError) as caught:
        read_ratings(path, DataConfig(**data))
    assert str(path) in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("block", [300, 2**20])
@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("a,b,,900000000\n", "column 'rating': the rating is missing"),
        ("a,b,good,900000000\n", "column 'rating': the rating 'good' is not a finite number"),
        ("a,b,NaN,900000000\n", "'NaN' is not a finite number"),
        ("a,b,-inf,900000000\n", "'-inf' is not a finite number"),
        ("a,b,0,900000000\n", "'0' is outside data.scale, 1 to 5"),
        (" ,b,3,900000000\n", "column 'user': the user is missing"),
        ("a,b\n", "the rating is missing"),
        ("a,b,3,\n", "data.columns.time=none"),
        ("a,b,3,noon\n", "column 'time': the time 'noon'"),
        ("a,b,3", "'a,b,3' fills 3 columns, and the table has 4. The file seems to be cut off"),
        ("a,b,3,9000", "'9000' has too few digits"),
        ("a,b,3,5,900000000\n", "needs quotes"),
        ('a,"b,3,900000000\nc,d,3,900000000\n', "data.quotes=false"),
        ("Zoë,b,3,900000000\n", "data.encoding"),
    ],
)
def test_a_bad_row_is_named(tmp_path, monkeypatch, row, expected, block):
    monkeypatch.setattr(text, "_BLOCK", block)
    content = GOOD + '\n"two\nlines",x,3,900000000\n' + row
    message = refusal(tmp_path, content.encode("cp1252"), scale=(1, 5))
    assert "line 105" in message and expected in message


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b,3,01/02/2024\na,c,3,03/04/2024\n", "day-first or month-first.*data.date_order"),
        ("a,b,3,13/02/2024\na,c,3,02/13/2024\n", "line 2.*'02/13/2024' is not a day-first date"),
        ("a,b,3,2023-02-30\n", "'2023-02-30' is not a date"),
        ("a,b,3,2023-02-03 12:00 EST\n", "is not a date"),
        ("a,b,3,45000\n", "count of days.*data.time_unit"),
        ("a,b,3,900000000\na,c,3,900000000000\n", "different units"),
        ("a,b,3,1e300\n", "out of range"),
        ("a,b,3,2023-02-03\na,c,3,3 Feb 2023\na,d,3,30 Feb 2023\n", "line 3.*'30 Feb 2023'"),
        ('user,item,rating,note\na,b,3,"x\n\ny"\nc,d,2,5" disk\ne,f,?,"\n"\n', "line 6.*'\\?'"),
        ("a;b;1,250\n", "data.decimal"),
        ("user,item,rating\na,b,1e300\n", "outside the limits"),
        ("1,2,3,900000000,7\n", "no header and 5 columns.*data.columns"),
        ("1,2,900000000,3\n", "third column that looks like times"),
        ("0,17,250,3\n", "fourth column that does not look like times"),
        ("0,1,2\n5,6,3\n", "data.header"),
        ("0,a,x,3\n1,b,y,4\n2,c,z,5\n", "2: 'x', 3: '3'.*{user: _, item: _, rating: _, time: _}"),
        ("user,A,B,C,D,E,F,G,H\nann,1,2,3,4,5,1,2,3\n", "reshape"),
        ("ann,1,2,3,4,5,1,2,3\nbob,1,2,3,4,5,1,2,3\n", "reshape"),
        ("user,wine_id,title,rating\na,1,Red,3\n", "the item could be 'title'.* or 'wine_id'"),
        ("user,item,value,TasteRating\na,b,9,3\n", "could be 'value'.* or 'TasteRating'"),
        ("user,wine_id:token,title,rating\na,1,Red,3\n", "or 'wine_id:token'"),
        ("user,item,review_stars,stars\na,b,3,4.5\n", "'stars'.* or 'review_stars'"),
        ("user,isbn,rating\na,9.78031E+12,3\n", "column 'isbn'.*rounded by a spreadsheet"),
        ("user,item,rating,date,time\na,b,3,2024-01-31,1706725800\n", "line 2.*not a clock time"),
        ("user,item,rating,date,time\na,b,3,2024-01-31,\n", "line 2.*not a clock time"),
        ("1,2\n3,4,5\n6,7,5\n", "line 1.*rating is missing"),
        ("1,2,bad\n3,4,5\n", "line 1.*'bad'"),
        ("who,what,mark\n1,2,3\n", "'who', 'what', 'mark'.*data.columns.user"),
        ("user,item,score,stars\n1,2,3,4\n", "'score'.* or 'stars'.*data.columns.rating"),
        ("1~2~3\n", "data.separator"),
        ("a,b,view\nc,d,buy\n", "holds words.*or none"),
        ("user,item\na,b\nuser,item\nc,d\n", "line 3.*header comes again"),
        ("1~2~3~2024-01-31 18:30\n", "data.separator"),
        ("{'user': 'a', 'item': 'b'}\n", "is JSON"),
        ("user,item,rating\n", "holds no ratings"),
        ("", "is empty"),
        (b"PK\x03\x04\x14\x00", "damaged or cut off"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not text"),
        ('[{"user": 1, "item": 2, "rating": 3}]\n', "is JSON"),
        (gzip.compress(GOOD.encode(), mtime=0)[:-30], "damaged or cut off"),
        (b"PAR1\x15\x04 and no more", "damaged or cut off"),
    ],
)
def test_an_unclear_file_is_refused(tmp_path, content, expected):
    assert re.search(expected, refusal(tmp_path, content))


def test_paths_that_hold_no_file(tmp_path):
    (tmp_path / "ratings.csv").touch()
    with pytest.raises(InputError, match=r"Did you mean ratings\.csv"):
        read_ratings(tmp_path / "rating.csv", DataConfig())
    with pytest.raises(InputError, match="is a folder"):
        read_ratings(tmp_path, DataConfig())


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("rating", [1, None], "position 1, column 'rating': the rating is missing"),
        ("rating", [[1], [2]], "is not a number"),
        ("user", [1, 2.5], "'2.5' is not an exact whole number"),
        ("item", [1, 1e17], "Store ids as text"),
        ("time", pd.to_timedelta([1, 2]), "is not a date"),
    ],
)
def test_a_bad_frame_is_refused(column, values, expected):
    frame = pd.DataFrame({"user": [1, 2], "item": [1, 2], "rating": [1, 2], column: values})
    with pytest.raises(InputError, match=expected):
        read_ratings(frame, DataConfig())


@pytest.mark.parametrize(
    "data", [{"scale": [5, 1]}, {"scale": [1, "inf"]}, {"encoding": "hex"}, {"separator": ""}]
)
def test_impossible_settings_are_refused(data):
    with pytest.raises(InputError, match=next(iter(data))):
        load_config(None, {"data": data})


def test_limits(tmp_path, monkeypatch):
    assert "line longer than the limit" in refusal(tmp_path, "x" * 3 * text.MAX_LINE)
    assert "columns" in refusal(tmp_path, "1," * layout.MAX_COLUMNS + "1\n")
    monkeypatch.setattr(collect, "_ROWS_BETWEEN_CHECKS", 10)
    monkeypatch.setattr(collect, "MAX_ROWS", 99)
    assert "limit of 99 rows" in refusal(tmp_path, GOOD)


def test_a_file_that_cannot_fit_is_refused_early(tmp_path, monkeypatch):
    monkeypatch.setattr(collect, "_ROWS_BETWEEN_CHECKS", 10)
    monkeypatch.setattr(machine, "_TOO_SMALL_TO_CHECK", 0)
    monkeypatch.setattr(machine, "available_memory", lambda: 20 * 10**6)
    (path := tmp_path / "r.csv").write_text("1,2,3\n" * 500_000 + "1,2,never reached\n")
    with pytest.raises(RlsvdppError, match="GB of memory"):
        read_ratings(path, DataConfig())


@pytest.mark.parametrize("separator", [",", "\t", "::", " "])
def test_damage_to_one_row_is_refused_or_leaves_the_others_right(tmp_path, separator):
    rng = random.Random(separator)
    lines = GOOD.replace(",", separator).encode().splitlines(keepends=True)[:12]
    junk = [b"", b'"', b"\n", b"\0", b"\xff", b",", b":", b" ", b"-", b"e9", separator.encode()]
    path, outcomes = tmp_path / "r.csv", set()
    for _ in range(100):
        victim = rng.randrange(1, len(lines))
        line, cut = lines[victim], rng.randrange(len(lines[victim]) - 3)
        damaged = line[:cut] + rng.choice(junk) + line[cut + rng.randrange(3) :]
        path.write_bytes(b"".join([*lines[:victim], damaged, *lines[victim + 1 :]]))
        try:
            ratings = read_ratings(path, DataConfig())
        except InputError as error:
            assert re.search(r"line \d+", str(error))
            outcomes.add("refused")
            continue
        users, items = ratings.user_ids[ratings.users], ratings.item_ids[ratings.items]
        rows = set(zip(users, items, ratings.values, ratings.times, strict=True))
        assert len(ratings) == 11
        assert rows >= {(f"u{k}", f"i{k}", 3, 9e8 + k) for k in range(11) if k != victim - 1}
        outcomes.add("read")
    assert outcomes == {"refused", "read"}
