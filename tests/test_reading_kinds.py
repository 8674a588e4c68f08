"""Further kinds of file, damaged ids, doubtful columns, and advice that works when followed."""

import bz2
import gzip
import io
import json
import re
import zipfile
from xml.sax.saxutils import escape

import pandas as pd
import pytest
from builders import read_ratings
from test_reading import HEADER, ROWS, config, delimited, rows_of

from rlsvdpp.datasets.reading import text
from rlsvdpp.runtime.errors import InputError


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def workbook(**sheets):
    """The least that makes an .xlsx file."""

    def cell(value):
        if not isinstance(value, str):
            return f"<c><v>{value}</v></c>"
        if value.startswith("#"):
            return f'<c t="e"><v>{value}</v></c>'
        return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>'

    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationship Id="{}" Type="' + kind + '/{}" Target="{}"/>'
    listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    links = "".join(link.format(name, "worksheet", f"worksheets/{name}.xml") for name in sheets)
    root = link.format("a", "officeDocument", "xl/workbook.xml")
    members = {
        "_rels/.rels": f"<Relationships>{root}</Relationships>",
        "xl/workbook.xml": f'<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
    }
    for name, rows in sheets.items():
        body = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        members[f"xl/worksheets/{name}.xml"] = (
            f"<worksheet><sheetData>{body}</sheetData></worksheet>"
        )
    return zipped(members)


def json_lines(rows):
    """With keys whose type varies, and a nested one."""
    records = [
        dict(zip(HEADER, (int(u) if k % 2 else u, i, r if r % 1 else int(r), t), strict=True))
        | {"style": {"size": k} if k % 3 else "plain"}
        for k, (u, i, r, t) in enumerate(rows)
    ]
    return "".join(json.dumps(record) + "\n" for record in records)


FORMS = {
    **{f"bzip2 -{n}": bz2.compress(delimited(ROWS).encode(), n) for n in (1, 5)},
    "comments": "#made by a script\n% 300 17 300\n#\n" + delimited(ROWS, " ", None),
    "many comments": "% user, item and so on\n" * 300 + delimited(ROWS),
    "comments like rows": "# 1,2,3,4\n%a,b,c,d\n" + delimited(ROWS, header=None),
    "header in a comment": "# " + delimited([r[::-1] for r in ROWS], " ", HEADER[::-1]),
    "column named #": delimited([(k, *row) for k, row in enumerate(ROWS)], "\t", ["#", *HEADER]),
    "two tabs": delimited(ROWS, "\t\t", None),
    "two tabs and a header": delimited(ROWS, "\t\t"),
    "one or two tabs": "".join("\t\t"[len(r[0]) - 1 :].join(map(str, r)) + "\n" for r in ROWS),
    "json lines": json_lines(ROWS),
    "json lines in gzip": gzip.compress(json_lines(ROWS).encode()),
    "zip": zipped({"data/": "", "data/r.csv": delimited(ROWS), "__MACOSX/data/._r.csv": "x"}),
    "zipped parquet": zipped({"r.parquet": pd.DataFrame(ROWS, columns=HEADER).to_parquet()}),
    "xlsx": workbook(Empty=[], Data=[["Export"], [], HEADER, *((int(r[0]), *r[1:]) for r in ROWS)]),
    "floats among ids": delimited([(r[0] + ".0" * (k % 2), *r[1:]) for k, r in enumerate(ROWS)]),
}


@pytest.mark.parametrize("form", FORMS)
def test_more_forms_give_the_same_ratings(file, form):
    assert rows_of(read_ratings(file(FORMS[form]), config())) == sorted(ROWS)


@pytest.mark.parametrize("partitioned", [False, True])
def test_a_folder_of_parquet_parts(tmp_path, partitioned):
    frame = pd.DataFrame(ROWS, columns=HEADER)
    frame["userId"] = ("00" + frame.userId).astype(object)  # Which has no type in an empty part.
    if partitioned:
        frame.to_parquet(tmp_path, partition_cols=["userId"])
    else:
        for k, part in enumerate([frame[:0], frame[:100], frame[100:]]):
            part.to_parquet(tmp_path / f"part-{k}.parquet", index=False)
    (tmp_path / "_SUCCESS").touch()
    assert rows_of(read_ratings(tmp_path, config())) == sorted(frame.itertuples(index=False))


def test_matrix_market(file):
    start = "%%MatrixMarket matrix coordinate real general\n% A note\n3 9 2\n"
    expected = [("1", "9", 4.5, None), ("3", "2", 0, None)]
    assert rows_of(read_ratings(file(start + "3 2 0\n1 9 4.5"), config())) == expected
    for rest in ("3 2 1\n", "3 2 1\n1 1 1\n2 2 2\n", "3 2 1\n1 1 1\0\n"):
        with pytest.raises(InputError, match=r"cut off|line 5"):
            read_ratings(file(start + rest), config())


def test_netflix_blocks(file, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 100)
    content = "".join(
        f"{item}:\n" + "".join(f"{user},{user % 5 + 1},1970-01-02\n" for user in range(item))
        for item in range(1, 20)
    )
    expected = [(str(u), str(i), u % 5 + 1, 86_400) for i in range(1, 20) for u in range(i)]
    assert rows_of(read_ratings(file(content), config())) == sorted(expected)
    with pytest.raises(InputError, match=r"line 210, .*'x'"):
        read_ratings(file(content + "7,x,1970-01-02\n"), config())


@pytest.mark.parametrize(
    "value",
    [
        *["#NAME?", "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NULL!", "#NUM!", "#SPILL!", "#ERROR!"],
        *["#NV", "#¿NOMBRE?", "#ИМЯ?", "#Н/Д", "########", "Err:502", "1E+12", "1.23457e+17"],
    ],
)
def test_an_id_that_a_spreadsheet_destroyed_is_refused(file, value):
    for row, header, line in (0, None, 1), (250, HEADER, 252):
        rows = [*ROWS[:row], (value, *ROWS[row][1:]), *ROWS[row + 1 :]]
        with pytest.raises(InputError, match=rf"line {line}, .*{re.escape(value)}.*spreadsheet"):
            read_ratings(file(delimited(rows, header=header)), config())


@pytest.mark.parametrize("user", ["#NAME?", 12345678901234567890])
def test_a_workbooks_destroyed_ids_are_refused(file, user):
    with pytest.raises(InputError, match="line 3, column 'userId'"):
        read_ratings(file(workbook(Data=[HEADER, ROWS[0], (user, *ROWS[1][1:])])), config())


@pytest.mark.parametrize("ids", [["#cats", "#dogs", "%20"], ["1", "1.0", "1.5"]])
def test_odd_ids_are_neither_comments_nor_merged(file, ids):
    ratings = read_ratings(file(delimited([(name, "a", 3) for name in ids], header=None)), config())
    assert sorted(ratings.user_ids) == ids


@pytest.mark.parametrize(
    ("user", "item", "rival"),
    [
        ("user", "Title", "Id"),
        ("user", "product", "product_code"),
        ("user", "movie", "imdb_id"),
        ("username", "item", "profile_id"),
        ("customer", "item", "customer_number"),
    ],
)
def test_a_name_does_not_win_over_an_id_that_tells_namesakes_apart(file, user, item, rival):
    keys = [7 * k % 40 for k in range(40)]
    rows = [(f"n{k // 2}", f"x{k // 2}", k, 3) for k in keys]
    with pytest.raises(InputError, match=f"could be .* or '{rival}'"):
        read_ratings(file(delimited(rows, header=[user, item, rival, "rating"])), config())


def test_an_id_column_is_the_item_or_a_row_number_as_its_cells_show(file):
    header = ["Id", "Title", "user", "rating"]
    editions = [(k % 20, f"Book {k % 10}", k // 20, 3) for k in range(100)]
    assert read_ratings(file(delimited(editions, header=header)), config()).n_items == 20
    numbered = [(k, *row[1:]) for k, row in enumerate(editions)]
    assert read_ratings(file(delimited(numbered, header=header)), config()).n_items == 10


@pytest.mark.parametrize(
    ("content", "advice", "data"),
    [
        (delimited([*ROWS, ("", "a", 1, 9e8)]), "skip_incomplete=true", {"skip_incomplete": True}),
        (delimited([*ROWS, ("a", "b", "", 1)]), "skip_incomplete=true", {"skip_incomplete": True}),
        (
            delimited([(r[0], '"a\\""', *r[1:]) for r in ROWS], header=["user", "x", *HEADER[1:]]),
            "quotes=backslash",
            {"quotes": "backslash"},
        ),
        (
            delimited([*ROWS, ("a", "b", "NA", 1)]),
            "skip_incomplete=true",
            {"skip_incomplete": True},
        ),
        (zipped({"m.csv": "", "x/r.csv": delimited(ROWS)}), "member", {"member": "r.csv"}),
        (workbook(Notes=[["Hi"]], Data=[HEADER, *ROWS]), "member", {"member": "Data"}),
        (
            delimited([(u, i, 3, r, 2, t) for u, i, r, t in ROWS], " ", None),
            "columns={user: _, item: _, rating: _, time: _}",
            {"names": ["user", "item", "genre", "rating", "votes", "time"]},
        ),
    ],
    ids=["blank user", "blank rating", "backslash", "NA", "zip", "sheets", "six columns"],
)
def test_the_offered_setting_works(file, content, advice, data):
    with pytest.raises(InputError, match=re.escape(f"data.{advice}")):
        read_ratings(file(content), config())
    assert rows_of(read_ratings(file(content), config(**data))) == sorted(ROWS)


CLICKS = {
    "header": (lambda: delimited([r[:2] for r in ROWS], header=HEADER[:2]), False),
    "bare": (lambda: delimited([r[:2] for r in ROWS], " ", None), False),
    "trailing separators": (lambda: delimited([r[:2] for r in ROWS], ",", None, ",\n"), False),
    "bare with times": (lambda: delimited([(*r[:2], r[3]) for r in ROWS], " ", None), True),
    "bystanders": (
        lambda: delimited(
            [(k, k // 3, "view", *r[:2], r[3]) for k, r in enumerate(ROWS)],
            header=["", "session_id", "event", "user", "item", "time"],
        ),
        True,
    ),
}


@pytest.mark.parametrize("form", CLICKS)
def test_a_file_without_ratings_holds_interactions(file, form):
    content, timed = CLICKS[form]
    ratings = read_ratings(file(content() + content().splitlines()[-1]), config())
    expected = [(u, i, 1, t if timed else None) for u, i, _, t in [*ROWS, ROWS[-1]]]
    assert rows_of(ratings) == sorted(expected) and not ratings.is_rated


@pytest.mark.parametrize(
    ("name", "cell"), [("plays", 17), ("Note", "4.5"), ("click", 0), ("liked", False), ("x", "4/5")]
)
def test_a_column_that_may_be_the_rating_is_not_dropped_unasked(file, name, cell):
    path = file(f"user,item,{name}\na,b,{cell}\n")
    with pytest.raises(InputError, match=rf"could be '{name}'.*data\.columns\.rating.*none"):
        read_ratings(path, config())
    assert rows_of(read_ratings(path, config(columns={"rating": "none"}))) == [("a", "b", 1, None)]


def test_a_place_in_the_users_sequence_is_not_taken_for_a_rating(file):
    path = file(delimited([(k // 15, k, k % 15 + 1) for k in range(60)], " ", None))
    with pytest.raises(InputError, match="counts each user's rows"):
        read_ratings(path, config())
    assert read_ratings(path, config(columns={"time": 2})).last_time == 15
