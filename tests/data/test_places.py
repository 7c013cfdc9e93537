"""Naming databases and stores, and what holds for any database: here SQLite."""

import sqlite3
import traceback
from contextlib import closing
from datetime import datetime

import pandas as pd
import pytest
from pydantic import ValidationError

from liftline.data import Source, Workers, read_table
from liftline.data.credentials import scrubbed
from liftline.data.engine import open_engine
from liftline.data.exporting import export_table
from liftline.data.fetching import fetch
from liftline.data.place import Destination
from liftline.data.scan import scan
from liftline.errors import LiftlineError
from tests.projects import flat

SECRET = "hunter2" + "secret"


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript("""
            CREATE TABLE orders (id TEXT, amount NUMERIC, at TEXT, note);
            WITH RECURSIVE numbers(n) AS (SELECT 1 UNION SELECT n + 1 FROM numbers WHERE n < 50000)
            INSERT INTO orders SELECT '007', n, '2025-01-01 10:00:00+02:00', NULL FROM numbers;
            INSERT INTO orders VALUES ('7', 2.6, NULL, 'late');
        """)
    return f"sqlite:///{tmp_path}/shop.db"


def test_a_type_that_shows_only_in_a_late_batch_is_kept(database):
    table = read_table(Source(database=database, table="orders"), times=["at"])
    assert table.iloc[-1].fillna("").tolist() == ["7", 2.6, "", "late"]
    assert table.iloc[0, :3].tolist() == ["007", 1, pd.Timestamp("2025-01-01 08:00Z")]
    query = "SELECT id FROM orders WHERE note LIKE 'l%' OR note = ':x';"
    assert read_table(Source(database=database, query=query)).id.tolist() == ["7"]


def test_an_export_can_be_repeated_and_spares_other_tables(database, tmp_path):
    scores = pd.DataFrame({"id": ["007", None], "rank": [1, 2], "at": datetime(2025, 1, 1)})
    scores.to_parquet(file := tmp_path / "scores.parquet")
    for _ in range(2):
        export_table(file, Destination(database=database, table="scores"), ["rank"])
    found = read_table(Source(database=database, table="scores"), times=["at"])
    pd.testing.assert_frame_equal(found, scores)
    with pytest.raises(LiftlineError, match="not made for scores"):
        export_table(file, Destination(database=database, table="orders"), ["rank"])
    assert len(read_table(Source(database=database, table="orders"), ["id"])) == 50_001


def test_a_fingerprint_follows_the_rows_and_not_the_url(database, tmp_path, monkeypatch):
    def fingerprint(url):
        return fetch(Source(database=url, table="orders"), ["amount"], tmp_path).fingerprint()

    monkeypatch.setenv("SHOP", database)
    before = fingerprint(database)
    assert fingerprint("${SHOP}") == before
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection, connection:
        connection.execute("UPDATE orders SET amount = 0 WHERE amount = 9")
    assert fingerprint(database) != before


@pytest.mark.parametrize(
    "given",
    [
        {"database": f"postgresql://me:{SECRET}@127.0.0.1/shop", "table": "a"},
        {"database": f"postgresql://me:a/b@{SECRET}@127.0.0.1/shop", "table": "a"},
        {"database": f"postgresql://me:a {SECRET}@127.0.0.1/shop", "table": "a"},
        {"database": f"postgresql://127.0.0.1/shop?password={SECRET}", "table": "a"},
        {"database": f"host=127.0.0.1 password={SECRET}", "table": "a"},
        f"postgresql://me:{SECRET}@127.0.0.1/shop",
        f"s3://key:{SECRET}@lake/a.csv",
        f"s3://lake/a.csv?X-Amz-Signature={SECRET}",
    ],
)
def test_a_credential_in_a_file_is_refused_without_being_repeated(given, tmp_path):
    with pytest.raises(ValidationError) as caught:
        Source.model_validate(given)
    assert SECRET not in str(caught.value)
    for section in ({"experiment": {"table": given}}, {"targeting": {"export": given}}):
        with pytest.raises(LiftlineError) as caught:
            flat(tmp_path, **section)
        assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("", "has no SHOP"),
        (f"me:{SECRET}", "is not a URL"),
        (f"nosuch://me:a@{SECRET}@127.0.0.1/shop", "write @ as %40"),
        (f"nosuch://me:{SECRET}@127.0.0.1/shop", "no driver"),
        ("sqlite:///none.db", "no database at"),
    ],
)
def test_a_bad_url_in_the_environment_is_named_and_not_shown(url, message, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOP", url)
    with pytest.raises(LiftlineError, match=message) as caught:
        read_table(Source(database="${SHOP}", table="a"))
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_other_libraries_messages_lose_their_secrets(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "abc/def+1")
    error = OSError("bad abc/def+1, abc%2Fdef%2B1, pw and x://a:b@c?token=t.\nmore")
    assert scrubbed(error, ["pw"]) == "bad ***, ***, *** and x://a:***@c?token=***"


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"experiment": {"table": {"database": "${A}"}}}, "a `table` or a `query`"),
        ({"experiment": {"table": {"path": "a.csv", "table": "a"}}}, "Give one of"),
        ({"experiment": {"table": {"spark_table": "a"}}}, "needs `engine: spark`"),
        ({"targeting": {"export": {"database": "${A}"}}}, "and its `table`"),
        ({"targeting": {"export": "a.xlsx"}}, ".csv or .parquet"),
        ({"targeting": {"export": "test.csv"}}, "would overwrite"),
        ({"engine": "ray"}, "'local' or 'spark'"),
        ({"engine": {"master": "local[2]"}}, "Add `name: spark`"),
        ({"engine": {"memory_limit": "lots"}}, "such as 4GB"),
        ({"engine": {"memory_limit": "100MB"}}, "1GB or more"),
    ],
)
def test_mistakes_are_named(sections, message, tmp_path):
    with pytest.raises(LiftlineError, match=message):
        flat(tmp_path, **sections)


def test_places_survive_being_stored_with_a_model(tmp_path):
    for given in ("s3://lake/orders/", {"database": "sqlite:///a.db", "query": "SELECT 1"}):
        source = Source.model_validate(given, context={"base": tmp_path})
        assert Source.model_validate(source.model_dump(mode="json")) == source
    assert source.database == f"sqlite:///{tmp_path}/a.db"
    assert Workers(memory_limit="1GB").memory < 10**9


def test_converted_text_keeps_its_order_on_many_threads(tmp_path):
    for shop in range(8):
        (folder := tmp_path / f"shop=0{shop}").mkdir()
        pd.DataFrame({"n": [shop]}).to_parquet(folder / "part.parquet")
    with open_engine() as engine:
        table = scan(engine, Source.of(tmp_path))
        engine.run("SET threads = 8")
        for _ in range(20):
            assert [row[0] for row in engine.run(f"FROM {table.sql}")] == list(range(8))
