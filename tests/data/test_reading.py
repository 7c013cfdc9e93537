import gzip
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from liftline.data import Source, read_batches, read_table
from liftline.errors import LiftlineError

COLUMNS = ["id", "day", "amount", "member", "city"]
CLEAN = """id,day,amount,member,city
007,2024-01-02,1234.5,true,Köln
012,2024-03-25,,false,NA
"""
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "012"],
        "day": pd.to_datetime(["2024-01-02", "2024-03-25"]).as_unit("us"),
        "amount": [1234.5, None],
        "member": [True, False],
        "city": ["Köln", "NA"],
    }
)
SAVED_AS = {
    "clean.csv": CLEAN.encode(),
    "tabs.tsv": CLEAN.replace(",", "\t").encode(),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "bom and crlf.csv": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "it's [1].CSV": CLEAN.rstrip().encode(),
    "title.csv": ("Orders, 2024\n\nExported:,today,,,\n" + CLEAN).encode(),
    "title on two lines.csv": ('"Orders\n2024"\n' + CLEAN).encode(),
    "empty rows.csv": CLEAN.replace("\n", "\n\n,,,,\n  \n").encode(),
    "index.csv": b",id,day,amount,member,city\n0,007,2024-01-02,1234.5,true,K\xc3\xb6ln\n"
    b"1,012,2024-03-25,NaN,false,NA\n",
    "german.csv": "sep=;\n ID ;Day;AMOUNT;member;city\n007;02.01.2024;1.234,5;WAHR; Köln \n"
    "012;25.03.2024;-;FALSCH;NA\n".encode(),
    "american.csv": 'id,day,amount,member,city\n007,1/2/2024,"1,234.50",Yes,Köln\n'
    "012,3/25/2024,#N/A,No,NA\n".encode(),
    "lines.jsonl": '{"id": "007", "day": "2024-01-02", "member": true, "city": "Köln", '
    '"amount": 1234.5}\n\n'
    '{"id": "012", "day": "2024-03-25", "member": false, "city": "NA"}'.encode(),
}


def saved(folder, text, name="table.csv"):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / name


@pytest.mark.parametrize("name", SAVED_AS)
def test_files_as_people_save_them_give_the_clean_result(tmp_path, name):
    table = read_table(saved(tmp_path, SAVED_AS[name], name), COLUMNS)
    pd.testing.assert_frame_equal(table, EXPECTED)


def test_a_workbook_gives_the_clean_result_and_asks_which_sheet(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    for row in (["Orders"], [], COLUMNS, ["007", date(2024, 1, 2), 1234.5, True, "Köln"], []):
        book.active.append(row)
    book.active.append(["012", datetime(2024, 3, 25), None, False, "NA"])
    book.save(path)
    pd.testing.assert_frame_equal(read_table(path), EXPECTED)
    with pytest.raises(LiftlineError, match=r"line 4, column 'city': 'Köln' is not a number"):
        read_table(path, numbers=["city"])
    book.create_sheet("Notes").append(["a note"])
    book.save(path)
    with pytest.raises(LiftlineError, match="Set `sheet`"):
        read_table(path)
    pd.testing.assert_frame_equal(read_table(Source(path=path, sheet="sheet")), EXPECTED)


def test_other_encodings_are_asked_for_and_then_read(tmp_path):
    path = saved(tmp_path, "客户,日期,会员\n甲,2024年1月2日,是\n".encode("gb18030"))
    with pytest.raises(LiftlineError, match="set `encoding`"):
        read_table(path)
    table = read_table(Source(path=path, encoding="gb18030"))
    assert table.to_dict("records") == [{"客户": "甲", "日期": datetime(2024, 1, 2), "会员": True}]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2024-03-25T14:05", "2024-03-25 14:05"),
        ("2024/3/25 14:05:09", "2024-03-25 14:05:09"),
        ("25/03/2024 14:05", "2024-03-25 14:05"),
        ("3/25/2024 2:05 PM", "2024-03-25 14:05"),
        ("25-Mar-2024", "2024-03-25"),
        ("March 25, 2024", "2024-03-25"),
        ("20240325", "2024-03-25"),
        ("2024-03-25T14:05:09.25Z", "2024-03-25 14:05:09.25+00:00"),
        ("2024-03-25 14:05+02:00", "2024-03-25 12:05+00:00"),
        ("2024-03-25 14:05:09 -0530", "2024-03-25 19:35:09+00:00"),
        ("2024-03-25 14:05:09 UTC", "2024-03-25 14:05:09+00:00"),
    ],
)
def test_spellings_of_times(tmp_path, cell, expected):
    table = read_table(saved(tmp_path, f'id,at\n1,"{cell}"\n'), times=["at"])
    assert table["at"][0] == pd.Timestamp(expected)


@pytest.mark.parametrize(
    ("text", "setting", "value", "expected"),
    [
        ("a,b\n1,01/02/2024\n", "date_format", "%d/%m/%Y", datetime(2024, 2, 1)),
        ("a,b\n1,01/02/24\n", "date_format", "%m/%d/%y", datetime(2024, 1, 2)),
        ("a;b\n1;1.234\n", "decimal", ",", 1234),
        ("a;b\n1;1.234\n", "decimal", ".", 1.234),
        ("a\tb\n2,5\t1.234\n", "decimal", ",", 1234),
        ('a,b\n1,"1,234"\n', "decimal", ".", 1234),
        ("a,b\n1,1\n1,2\n1,3\n1,4+\n", "text", "b", "1"),
    ],
)
def test_what_is_ambiguous_names_the_setting_that_settles_it(
    tmp_path, text, setting, value, expected
):
    path = saved(tmp_path, text)
    with pytest.raises(LiftlineError, match=rf"line \d, column 'b'.*`{setting}"):
        read_table(path)
    assert read_table(Source(path=path, **{setting: value}))["b"][0] == expected


def test_epoch_times_and_declared_zones_give_instants(tmp_path):
    path = saved(tmp_path, "a,b\n1719835200000,2024-07-01 14:00\n")
    source = Source(path=path, date_format="epoch_ms", timezone="Europe/Paris")
    assert set(read_table(source, times=["a", "b"]).iloc[0]) == {pd.Timestamp("2024-07-01 12:00Z")}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,2\n3\n4,5\n", "line 3, column 'b': the row has 1 cells"),
        ("1,2\n3,4\n5,6,7", "line 4, column 'b': the row has 3 cells"),
        ('"x\ny",2\n\n,\n3,oops\n', "line 6, column 'b': 'oops' is not a number"),
        ('1,2\n3,"4\n5,6\n', "line 3: a quotation mark is not closed"),
        ('1,1.5\n2,2.5\n3,"3,5"\n', "line 4, column 'b': '3,5' is not a number"),
        ("1,2\n3,4\nTotal,6\n", "line 4, column 'a': 'Total' marks a row of totals"),
    ],
)
def test_a_bad_row_is_reported_with_its_place(tmp_path, rows, message):
    with pytest.raises(LiftlineError, match=f"table.csv, {message}"):
        read_table(saved(tmp_path, "a,b\n" + rows), ["b"], numbers=["b"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"b,B\n1,2\n", "2 columns named 'b'"),
        ("a.csv", b"a,bb\n1,2\n", "no column 'b'. Did you mean 'bb'"),
        ("a.csv", b"b\n2024-01-01 10:00\n2024-01-01 10:00Z\n", "line 3.*a zone in every row"),
        ("a.csv", b"b\n2024-01-01\n2024-02-30\n", "line 3.*not a time"),
        ("a.csv.gz", gzip.compress(b"b\n" + b"12\n" * 9999)[:-20], "Is it whole"),
        ("a.jsonl", b'{"b": 1}\n{"b": \n', "line 2, column"),
        ("a.jsonl", b"[1]\n", "line 1: this is not a JSON object"),
        ("a.xlsx", b"PK", "not a whole xlsx"),
        ("a.parquet", b"PAR1" + b"\0" * 40, "a.parquet.*whole"),
        ("a.doc", b"b\n1\n", "set `format`"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(LiftlineError, match=message):
        read_table(saved(tmp_path, content, name), ["b"])


def test_types_come_from_all_rows_and_hold_over_batches(tmp_path):
    path = saved(tmp_path, "a,b,c,d,arm\n" + "1,7,1,yes,0\n1,7,1,0,0\n" * 2500 + "2.6,007,,,1\n")
    batches = list(read_batches(path, text=["ARM"], rows=2048))
    assert [len(batch) for batch in batches] == [2048, 2048, 905]
    assert {tuple(map(str, batch.dtypes)) for batch in batches} == {
        ("float64", "str", "Int64", "boolean", "str")
    }
    whole = read_table(path, text=["ARM"])
    pd.testing.assert_frame_equal(pd.concat(batches), whole)
    assert whole.iloc[-1][["a", "b", "ARM"]].tolist() == [2.6, "007", "1"]


def test_a_table_without_rows_gives_one_empty_batch(tmp_path):
    (batch,) = read_batches(saved(tmp_path, "a,b\n"))
    assert (list(batch.columns), len(batch)) == (["a", "b"], 0)


def test_parquet_parts_keep_their_values_and_partitions(tmp_path):
    parts = {"shop=007/day=2024-01-01": [1], "shop=010/day=2024-01-02": [2.6]}
    for folder, amounts in {**parts, "_temporary": [9]}.items():
        (tmp_path / folder).mkdir(parents=True)
        pq.write_table(pa.table({"Amount": amounts}), tmp_path / folder / "part.parquet")
    (tmp_path / "_SUCCESS").touch()
    for source in (tmp_path, tmp_path / "**" / "*.parquet"):
        assert read_table(source, ["amount", "shop", "day"]).to_numpy().tolist() == [
            [1, "007", datetime(2024, 1, 1)],
            [2.6, "010", datetime(2024, 1, 2)],
        ]


def test_parquet_types_are_trusted(tmp_path):
    columns = {"id": [2**60 + 1, None], "code": ["1", "2"], "price": [Decimal("1.25"), None]}
    pq.write_table(pa.table(columns), tmp_path / "[a].parquet")
    pq.write_table(pa.table({"other": [1]}), tmp_path / "a.parquet")
    table = read_table(tmp_path / "[a].parquet", text=["id"])
    assert [table[name][0] for name in columns] == [2**60 + 1, "1", 1.25]


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_parquet_times_keep_their_zone_at_any_precision(tmp_path, unit):
    at = pd.Timestamp("2024-07-01 09:00", tz="Asia/Tokyo").as_unit(unit)
    pd.DataFrame({"at": [at]}).to_parquet(tmp_path / "a.parquet")
    assert read_table(Source(path=tmp_path / "a.parquet", timezone="Europe/Paris"))["at"][0] == at


def test_a_short_year_is_not_taken_for_antiquity(tmp_path):
    with pytest.raises(LiftlineError, match="'01/02/24' is not a time"):
        read_table(Source(path=saved(tmp_path, "a\n01/02/24\n"), date_format="%d/%m/%Y"))


def test_a_fault_among_several_files_names_the_right_one(tmp_path):
    saved(tmp_path, "a,b\n1,2\n", "1.csv")
    saved(tmp_path, "b,a\n3,4\n", "2.csv")
    assert read_table(tmp_path / "*.csv")["a"].tolist() == [1, 4]
    saved(tmp_path, "a,b\n5,6\nx,7\n", "3.csv")
    with pytest.raises(LiftlineError, match=r"3\.csv, line 3, column 'a'"):
        read_table(tmp_path / "*.csv", numbers=["a"])
