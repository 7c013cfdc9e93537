"""Sources and exports in a real PostgreSQL server and an S3 server."""

import io
import os
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from liftline.data import Source, read_table
from liftline.data.exporting import export_table
from liftline.data.fetching import fetch
from liftline.data.place import Destination
from liftline.data.span import Span
from liftline.errors import LiftlineError, ServiceError
from liftline.features import FeatureSet, build_table
from liftline.pipelines import jobs
from tests import stores
from tests.projects import LIFTLINE, command, edit, shop

pytestmark = pytest.mark.slow

WAREHOUSE = {"database": "${WAREHOUSE}"}
# The hour from 02:00 came twice in Paris that night.
INSTANTS = pd.to_datetime(["2024-10-27 00:30:00.000001", "2024-10-27 01:30:00.0", None], utc=True)
TRICKY = pa.table(
    {
        "id": ["007", "", None],
        "long_id": pa.array([2**62 + 1, None, -1]),
        "decimal_id": pa.array([10**19 + 1, 10**19 + 2, None], pa.decimal128(20, 0)),
        "price": pa.array([Decimal("0.10"), Decimal("1234567.89"), None], pa.decimal128(12, 2)),
        "effect_10% off": [0.1 + 0.2, None, -1e-300],
        'Odd "name"; --': ['a,"b"\nc', "\\.", "NULL é 你"],
        "flag": [True, None, False],
        "zoned": pa.array(INSTANTS.tz_convert("Europe/Paris").as_unit("us")),
        "naive": [datetime(2024, 3, 31, 2, 30), None, datetime(1960, 1, 1)],
        "day": [date(2024, 2, 1), None, date(2024, 1, 2)],
    }
)


@pytest.fixture(scope="module")
def port():
    with stores.postgres() as port, pytest.MonkeyPatch.context() as patch:
        patch.setenv("WAREHOUSE", stores.postgres_url(port))
        yield port


@pytest.fixture(scope="module")
def sql(port):
    import psycopg

    url = stores.postgres_url(port)
    with psycopg.connect(url, autocommit=True, options="-c datestyle=ISO") as connection:
        yield connection.execute


@pytest.fixture(scope="module")
def lake():
    with stores.s3() as found:
        yield found


def export(table, target, folder, marks=()):
    pq.write_table(table, folder / "whole.parquet")
    export_table(folder / "whole.parquet", Destination.model_validate(target), marks)


def noise(rows, seed):
    return pa.table({"x": np.random.default_rng(seed).random(rows)})


@pytest.mark.parametrize("place", [WAREHOUSE | {"table": "Tricky 100%"}, "s3://lake/a b/t.parquet"])
def test_a_round_trip_keeps_ids_decimals_gaps_and_zones(place, port, lake, tmp_path):
    export(TRICKY, place, tmp_path)
    found = read_table(Source.of(place), text=["id", "decimal_id"])
    expected = read_table(tmp_path / "whole.parquet", text=["id", "decimal_id"])
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert found["id"].fillna("gap").tolist() == ["007", "", "gap"]
    assert (found["long_id"][0], found["decimal_id"][1]) == (2**62 + 1, 10**19 + 2)
    assert found["price"][:2].tolist() == [0.1, 1234567.89]
    assert found["zoned"][:2].tolist() == INSTANTS[:2].tolist()
    assert found["naive"][0] == datetime(2024, 3, 31, 2, 30)
    assert found.isna().sum().tolist() == [column.null_count for column in TRICKY.columns]


def test_the_server_sees_its_own_types(sql, tmp_path):
    export(TRICKY, WAREHOUSE | {"table": "public.typed"}, tmp_path)
    row = sql("SELECT id, price, zoned, naive, flag FROM typed WHERE id = '007'").fetchone()
    assert row == ("007", Decimal("0.10"), INSTANTS[0], datetime(2024, 3, 31, 2, 30), True)


def test_a_query_is_run_as_written_and_can_change_nothing(sql):
    sql("CREATE TABLE kept AS SELECT 1 AS x; CREATE SEQUENCE counter")
    query = """
        SELECT n::numeric / 4 AS quarter, 12345678901234567890 + n AS id, 'a:b %s 5%' AS words,
            'NaN'::numeric(5, 2) AS nan, '00000000-0000-0000-0000-000000000007'::uuid AS key
        FROM generate_series(1, 2) n ORDER BY n DESC -- the last; :line
    """
    table = read_table(Source(**WAREHOUSE, query=query), text=["id"])
    assert table["quarter"].tolist() == [0.5, 0.25]
    assert table.loc[0, ["id", "words"]].tolist() == ["12345678901234567892", "a:b %s 5%"]
    assert (table["nan"].isna().all(), table["key"][0][-2:]) == (True, "07")
    assert read_table(Source(**WAREHOUSE, query="SELECT * FROM kept WHERE false;")).shape == (0, 1)
    with pytest.raises(LiftlineError, match="read-only"):
        read_table(Source(**WAREHOUSE, query="SELECT nextval('counter')"))
    with pytest.raises(LiftlineError, match=r"'kept' at \$\{WAREHOUSE\} has no column 'y'"):
        read_table(Source(**WAREHOUSE, table="kept"), ["y"])


def test_a_large_table_comes_in_batches_and_only_the_needed_part(sql, tmp_path):
    sql("""
        CREATE TABLE big AS SELECT n AS id, repeat('x', 30) AS filler,
            timestamptz '2024-01-01 00:00+00' + n * interval '1 minute' AS "At"
        FROM generate_series(1, 300000) n
    """)
    source = Source(**WAREHOUSE, table="big")
    (file,) = fetch(source, None, tmp_path).files
    assert (pq.read_metadata(file).num_rows, pq.read_metadata(file).num_row_groups) == (300_000, 3)
    span = Span("at", datetime(2024, 3, 1), datetime(2024, 3, 8))
    (file,) = fetch(source, ["id", "at"], tmp_path, span=span).files
    part = pd.read_parquet(file)
    assert (list(part), part.id.min(), part.id.max()) == (["id", "At"], 1, 300_000)
    assert part.At.between("2024-03-02", "2024-03-07").sum() == 5 * 1440 + 1
    assert len(part) < 20_000


def test_repeated_and_concurrent_writes_leave_one_copy_and_keep_views(sql, tmp_path):
    target = Destination(**WAREHOUSE, table="scores")
    pq.write_table(noise(20_000, 0), file := tmp_path / "a.parquet")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: export_table(file, target, ["x"]), range(6)))
    sql("CREATE VIEW mailing AS SELECT x FROM scores")
    assert sql("SELECT count(*) FROM mailing").fetchone() == (20_000,)
    export(pa.table({"x": [1.5], "New 5%": ["a"]}), target, tmp_path, ["x"])
    assert sql("SELECT * FROM scores").fetchall() == [(1.5, "a")]
    with pytest.raises(LiftlineError, match="not made for scores"):
        export(noise(1, 0), target, tmp_path, ["rank"])
    with pytest.raises(LiftlineError, match="63 bytes"):
        export(pa.table({"x": [1.0], "é" * 40: [1]}), target, tmp_path, ["x"])
    assert sql("SELECT * FROM mailing").fetchall() == [(1.5,)]


@pytest.mark.parametrize("store", ["postgres", "s3"])
def test_a_connection_lost_in_mid_write_leaves_the_last_good_table(
    store, port, lake, tmp_path, monkeypatch
):
    place = WAREHOUSE | {"table": "cut"} if store == "postgres" else "s3://lake/cut/all.parquet"
    good, new = noise(10, 1), noise(400_000, 2)
    export(good, place, tmp_path)
    line = stores.Line(port if store == "postgres" else lake[0], limit=1_000_000)
    with line, monkeypatch.context() as patch:
        patch.setenv("WAREHOUSE", stores.postgres_url(line.port))
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{line.port}")
        with pytest.raises(ServiceError, match="Cannot write"):
            export(new, place, tmp_path)
    assert line.sent >= 1_000_000
    assert read_table(Source.of(place)).x.tolist() == good["x"].to_pylist()
    export(new, place, tmp_path)
    np.testing.assert_array_equal(np.sort(read_table(Source.of(place)).x), np.sort(new["x"]))


def test_a_lake_gives_only_the_needed_columns_and_days(lake, tmp_path, monkeypatch):
    random, stored = np.random.default_rng(0), 0
    for day in pd.date_range("2025-01-01", periods=30):
        events = {"id": ["a"] * 20, "at": [day + pd.Timedelta(hours=9)] * 20}
        frame = pd.DataFrame(events | {"photo": [random.bytes(20_000) for _ in range(20)]})
        body = frame.to_parquet()
        lake[1].put_object(Bucket="lake", Key=f"orders/dt={day:%F}/0.parquet", Body=body)
        stored += len(body)
    lake[1].put_object(Bucket="lake", Key="orders/_SUCCESS", Body=b"")
    lake[1].put_object(Bucket="lake", Key="rows/a.csv", Body=b"id;x\na;1\n")
    features = FeatureSet(
        events={"orders": {"table": "s3://lake/orders/", "id": "id", "time": "at"}},
        aggregates=[{"events": "orders", "stats": "count", "windows": "3d"}],
    )
    with stores.Line(lake[0]) as line:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{line.port}")
        rows = Source.of("s3://lake/r*/*.csv")
        table = build_table(rows, features, tmp_path, id="id", as_of=datetime(2025, 1, 31))
        assert line.received < stored / 7
        assert features.events["orders"].table.columns() == ["id", "at", "photo", "dt"]
        with pytest.raises(LiftlineError, match=r"s3://lake/rows/a.csv, line 2, column 'id'"):
            read_table(rows, numbers=["id"])
        for missing in ("s3://lake/none.parquet", "s3://none/none.parquet"):
            with pytest.raises(LiftlineError, match="no table at s3://"):
                read_table(missing)
    assert table.read().to_numpy().tolist() == [["a", 60]]


def written_under(folder):
    for file in filter(os.path.isfile, folder.rglob("*")):
        yield file.read_bytes()
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                yield from map(archive.read, archive.namelist())


def test_a_campaign_from_warehouse_and_lake_decides_alike_and_leaks_no_credential(
    port, sql, lake, tmp_path, monkeypatch
):
    campaign = shop(tmp_path / "shop", 3000, models=["t_learner"])
    data, features = campaign.project / "data", campaign.features.model_dump(mode="json")
    for name in ("assignments", "customers", "orders"):
        export_table(data / f"{name}.parquet", Destination(**WAREHOUSE, table=name))
    export_table(data / "visits.parquet", Destination(path="s3://lake/visits/0.parquet"))
    features["events"]["orders"]["table"] = WAREHOUSE | {"query": "SELECT * FROM orders"}
    features["events"]["visits"]["table"] = "s3://lake/visits"
    features["attributes"]["customers"]["table"] = WAREHOUSE | {"table": "customers"}
    original = campaign.file.read_text()
    audience = {"database": f"postgresql://shop@127.0.0.1:{port}/postgres", "table": "customers"}
    monkeypatch.setenv("PGPASSWORD", stores.PASSWORD)
    remote = edit(
        campaign.file,
        experiment={"table": WAREHOUSE | {"table": "assignments"}},
        features=features,
        targeting={"audience": audience, "export": WAREHOUSE | {"table": "sent_{as_of}"}},
    )
    result, printed = command("run", remote.file)
    decided = pd.read_parquet(result["scores"])
    sent = read_table(Source(**WAREHOUSE, table="sent_20250804_000000"))
    pd.testing.assert_frame_equal(sent, decided, check_exact=True)

    wrong = "wrongSecret81b"
    failed = subprocess.run(
        [*LIFTLINE, "score", remote.file, "--replace"],
        env=os.environ | {"WAREHOUSE": stores.postgres_url(port, wrong)},
        capture_output=True,
        text=True,
    )
    assert (failed.returncode, "authentication failed" in failed.stderr) == (2, True)
    everything = b"".join(written_under(campaign.project))
    assert b"${WAREHOUSE}" in everything
    assert b"authentication failed" in everything  # as Prefect recorded it
    everything += f"{result}{printed}{failed.stdout}{failed.stderr}".encode()
    for secret in ("7f3a@", stores.PASSWORD, wrong, stores.SECRET_KEY):
        assert secret.encode() not in everything

    campaign.file.write_text(original)
    local = edit(campaign.file, targeting={"export": "s3://lake/send/{as_of}.csv"})
    again = pd.read_parquet(jobs.score(local, replace=True).data["scores"])
    pd.testing.assert_frame_equal(again, decided)
    body = lake[1].get_object(Bucket="lake", Key="send/2025-08-04T000000Z.csv")["Body"].read()
    assert pd.read_csv(io.BytesIO(body)).offer.tolist() == decided.offer.tolist()
