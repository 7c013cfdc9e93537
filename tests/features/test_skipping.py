"""Reading only the needed files of a log, and any stretch of a table."""

from datetime import datetime

import pandas as pd
import pytest

from liftline.data import Source
from liftline.data.engine import open_engine
from liftline.data.scan import scan
from liftline.data.stretches import stretches
from liftline.features import EventOutcome, FeatureSet, build_table, log_end

DAYS = pd.date_range("2025-01-01", "2025-03-31")
EVENTS = pd.DataFrame({"id": "a", "at": DAYS + pd.Timedelta(hours=9), "amount": range(len(DAYS))})
CUTOFF = datetime(2025, 3, 1, 12)


def write(folder, events, names):
    for name, part in events.groupby(list(names)):
        (folder / "log" / name).mkdir(parents=True)
        part.to_parquet(folder / "log" / name / "0.parquet", index=False)


def features_of(folder, time="at"):
    return FeatureSet(
        events={"log": {"table": folder / "log", "id": "id", "time": time}},
        aggregates=[{"events": "log", "column": "amount", "stats": "sum", "windows": "7d"}],
    )


def built(folder, time="at", ids=("a",)):
    pd.DataFrame({"id": ids, "when": CUTOFF}).to_parquet(folder / "rows.parquet")
    rows, features = Source.of(folder / "rows.parquet"), features_of(folder, time)
    outcomes = {"after": EventOutcome(events="log", sum="amount", within="3d")}
    return build_table(rows, features, folder / "built", id="id", time="when", outcomes=outcomes)


def totals(table):
    return table.read().iloc[0, 2:].tolist()


@pytest.mark.parametrize("layout", ["dt=%F", "date=%Y%m%d/hour=09", "year=%Y/month=%m/day=%d"])
def test_early_folders_are_not_opened(layout, tmp_path):
    write(tmp_path, EVENTS, DAYS.strftime(layout))
    for day in DAYS[1:45]:
        (tmp_path / "log" / day.strftime(layout) / "0.parquet").write_text("damaged")
    assert totals(built(tmp_path)) == [sum(range(53, 60)), 60 + 61 + 62]
    assert log_end(features_of(tmp_path)) == datetime(2025, 3, 31, 9)


def test_the_folder_may_be_the_time_itself(tmp_path):
    write(tmp_path, EVENTS.drop(columns="at"), DAYS.strftime("sold=%F"))
    (tmp_path / "log" / "sold=2025-01-09" / "0.parquet").write_text("damaged")
    assert totals(built(tmp_path, "sold")) == [sum(range(52, 59)), 59 + 60 + 61]


@pytest.mark.parametrize(
    "folders",
    [
        (DAYS + pd.Timedelta(days=20)).strftime("dt=%F"),
        (DAYS - pd.Timedelta(days=40)).strftime("dt=%F"),
        DAYS[::-1].strftime("date=%F"),
        DAYS.where(DAYS != "2025-02-27", DAYS[80]).strftime("dt=%F"),
        DAYS.where(DAYS != "2025-02-27", DAYS[5]).strftime("signup_date=%F"),
    ],
    ids=["loaded later", "dated earlier", "unrelated", "one late event", "another date"],
)
def test_folders_that_are_dated_otherwise_lose_no_event(folders, tmp_path):
    write(tmp_path, EVENTS, folders)
    assert totals(built(tmp_path)) == [sum(range(53, 60)), 60 + 61 + 62]


def test_a_change_outside_every_window_keeps_the_table_and_one_inside_does_not(tmp_path):
    write(tmp_path, EVENTS, DAYS.strftime("part%j"))
    built(tmp_path)
    for day, reused in ((10, True), (80, True), (55, False)):
        EVENTS[day : day + 1].assign(amount=0).to_parquet(
            tmp_path / f"log/part{day + 1:03}/0.parquet"
        )
        assert built(tmp_path).reused == reused


def test_customers_who_were_idle_of_late_are_no_mismatch(tmp_path):
    events = EVENTS.assign(id=["a" if day == 20 else "b" for day in range(len(DAYS))])
    write(tmp_path, events, DAYS.strftime("dt=%F"))
    assert totals(built(tmp_path)) == [0, 0]


def test_a_gap_before_the_window_still_shows_the_last_event(tmp_path):
    events = EVENTS[(DAYS < "2025-01-20") | (DAYS > "2025-03-20")]
    write(tmp_path, events, events["at"].dt.strftime("dt=%F"))
    assert built(tmp_path).latest_event == {"log": datetime(2025, 1, 19, 9)}


def test_stretches_add_up_to_the_table_though_its_files_differ(tmp_path):
    parts = [{"n": range(10)}, {"n": range(0)}, {"n": [10.5, 11.5], "x": "a"}, {"n": range(12, 19)}]
    for at, part in enumerate(parts):
        pd.DataFrame(part).to_parquet(tmp_path / f"{at}.parquet", row_group_size=3)
    found = stretches(Source.of(tmp_path).files(), 4)
    assert [(each.start, each.rows) for each in found] == [(0, 4), (4, 4), (8, 4), (12, 4), (16, 3)]
    with open_engine() as engine:
        relation = scan(engine, Source.of(tmp_path)).relation
        whole = engine.run(f"FROM {relation.sql()}")
        assert [row for each in found for row in engine.run(f"FROM {relation.sql(each)}")] == whole
    read = [n for each in found for batch in each.batches(["n"], 2) for n in batch[0].to_pylist()]
    assert read == [row[0] for row in whole]
