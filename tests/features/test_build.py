from datetime import UTC, datetime

import pandas as pd
import pytest
from pydantic import ValidationError

from liftline.data import Source
from liftline.errors import LiftlineError
from liftline.features import EventOutcome, FeatureSet, build_table, log_end

ROWS = "id,at,arm\n007,2025-03-10 12:00,0\n008,2025-03-10 12:00,1\n"
ORDERS = """id,at,amount,promo
007,2025-03-10 11:00,1,yes
007,2025-03-10 12:00,10,no
007,2025-03-11 12:00,100,no
008,2025-03-20 09:00,1000,no
"""
SPEND = {"events": "orders", "column": "amount", "stats": ["sum"]}
OUTCOME = {"spent": EventOutcome(events="orders", sum="amount", within="1d")}


@pytest.fixture
def build(tmp_path):
    def build(rows=ROWS, orders=ORDERS, zone=None, log=None, features=None, **options):
        paths = {}
        for name, table in {"rows": rows, "orders": orders}.items():
            is_text = isinstance(table, str)
            paths[name] = path = tmp_path / f"{name}.{'csv' if is_text else 'parquet'}"
            path.write_text(table) if is_text else table.to_parquet(path)
        table = {"path": paths["orders"], "timezone": zone}
        events = {"orders": {"table": table, "id": "id", "time": "at", **(log or {})}}
        definition = {"events": events, "aggregates": [SPEND], **(features or {})}
        build.features = FeatureSet.model_validate(definition, context={"base": tmp_path})
        options = {"id": "id", "time": None if "as_of" in options else "at"} | options
        return build_table(Source.of(paths["rows"]), build.features, tmp_path / "built", **options)

    return build


def spend(table):
    return table.read()["orders_amount_sum"].tolist()


def test_an_event_at_the_cutoff_is_outcome_and_not_feature(build):
    table = build(keep=["arm"], text=["arm"], outcomes=OUTCOME)
    at = datetime(2025, 3, 10, 12)
    assert list(table.read()) == ["id", "at", "arm", "orders_amount_sum", "spent"]
    assert table.read().to_numpy().tolist() == [["007", at, "0", 1, 10], ["008", at, "1", 0, 0]]
    assert table.latest_event == {"orders": datetime(2025, 3, 10, 11)}
    assert log_end(build.features) == datetime(2025, 3, 20, 9)
    assert (table.rows, table.immature_rows, table.notes) == (2, 0, [])


def test_the_shortest_campaign_needs_no_id_time_or_events(tmp_path):
    (tmp_path / "a.csv").write_text("Key,position,arm,later\n3,x,No,1\n1,y,Yes,2\n")
    features = FeatureSet.model_validate(["key", "position"])
    rows = Source.of(tmp_path / "a.csv")
    table = build_table(rows, features, tmp_path, id=None, keep=["arm"], text=["arm"])
    assert table.read().to_dict("list") == {
        "arm": ["No", "Yes"],
        "key": [3, 1],
        "position": ["x", "y"],
    }
    pd.testing.assert_frame_equal(table.take([1]), table.read()[1:], check_index_type=False)
    assert log_end(features) is None


def test_rows_whose_window_the_log_does_not_cover_are_left_out_and_counted(build):
    rows = ROWS + "008,2025-03-19 09:01,0\n008,2025-03-19 09:00,0\n008,2025-01-01 09:00,0\n"
    table = build(rows, outcomes=OUTCOME)
    assert table.read()["at"].dt.strftime("%d %H:%M").tolist() == ["10 12:00"] * 2 + ["19 09:00"]
    assert (table.rows, table.immature_rows) == (3, 1)
    assert "past the end" in table.notes[0]
    assert "before the start" in table.notes[1]
    month = {"bought": EventOutcome(events="orders", within="30d")}
    with pytest.raises(LiftlineError, match="complete_until"):
        build(outcomes=month)
    table = build(outcomes=month, log={"complete_until": "2025-05-01"})
    assert table.read()["bought"].tolist() == [1, 1]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo", "America/Los_Angeles"])
def test_a_log_of_dates_does_not_leak_the_day_of_the_cutoff(build, zone):
    orders = "id,at,amount\n007,2025-03-08,1\n007,2025-03-09,10\n007,2025-03-10,100\n"
    rows = pd.DataFrame({"id": ["007"], "at": [pd.Timestamp("2025-03-10 12:00", tz=zone)]})
    features = {"aggregates": [SPEND | {"windows": "2d"}]}
    table = build(rows, orders, zone, features=features, outcomes=OUTCOME)
    assert table.read()[["orders_amount_sum_2d", "spent"]].to_numpy().tolist() == [[11, 100]]
    assert "without a time of day" in table.notes[0]


def test_zoned_and_naive_times_ask_for_the_zone_and_are_then_right(build):
    rows = ROWS.replace("12:00", "11:30Z")  # 12:30 in Paris
    for options in ({"rows": rows}, {"as_of": datetime(2025, 3, 10, 11, 30, tzinfo=UTC)}):
        with pytest.raises(LiftlineError, match=r"none in 'orders'.*timezone"):
            build(**options)
        assert spend(build(zone="Europe/Paris", **options)) == [11, 0]
    table = build(zone="Europe/Paris", as_of=datetime(2025, 3, 10, 11, 30))
    assert spend(table) == [1, 0]
    assert table.latest_event == {"orders": datetime(2025, 3, 10, 10, tzinfo=UTC)}


def log_of(ids):
    return pd.DataFrame({"id": ids, "at": datetime(2025, 3, 1, 9), "amount": 1.0})


@pytest.mark.parametrize("theirs", [[7, 8], ["7", "8"], [7.0, 8.0, None]])
@pytest.mark.parametrize("ours", [[8, 7, 9], ["8", "7", "9"]])
def test_ids_of_other_types_match_and_come_out_as_they_went_in(build, ours, theirs):
    table = build(log_of(ours), log_of(theirs), as_of=datetime(2025, 3, 2))
    assert (table.read()["id"].tolist(), spend(table)) == (ours, [1, 1, 0])
    assert bool(table.notes) == (None in theirs)


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (["007", "008"], [7, 8], "leading zeros.*'007' and '7'"),
        ([f"{n:03}" for n in range(1000)], list(range(1000)), "100 differ only in leading zeros"),
        (["AB", "CD"], ["ab", "cd"], "letter case"),
        (list(range(100)), list(range(98, 300)), "only 2 are in both"),
    ],
)
def test_a_join_that_misses_stops_with_the_cause(build, ours, theirs, message):
    with pytest.raises(LiftlineError, match=message):
        build(log_of(ours), log_of(theirs))


def test_a_small_test_on_a_large_log_is_no_miss_and_an_expected_miss_can_be_allowed(build):
    as_of = datetime(2025, 3, 2)
    assert spend(build(log_of([5, -1]), log_of(range(1000)), as_of=as_of)) == [1, 0]
    assert spend(build(log_of([-1]), log_of(range(9)), log={"min_match": 0}, as_of=as_of)) == [0]


def test_nanoseconds_do_not_carry_an_event_to_before_the_cutoff(build):
    at = pd.Timestamp("2025-03-10 12:00:00.000000600", tz="Asia/Tokyo")
    orders = log_of([1, 1]).assign(at=[at, at - pd.Timedelta(hours=1)])
    assert spend(build(log_of([1]).assign(at=at), orders)) == [1]


def test_a_table_is_reused_only_while_all_is_unchanged_and_whole(build):
    first = build()
    assert (first.reused, vars(build())) == (False, vars(first) | {"reused": True})
    assert spend(build(orders=ORDERS.replace(",1,", ",2,"))) == [2, 0]
    assert not build(keep=["arm"]).reused
    assert not build(features={"aggregates": [SPEND | {"where": {"promo": "no"}}]}).reused
    assert spend(build(as_of=datetime(2025, 3, 11))) != spend(build(as_of=datetime(2025, 3, 12)))
    for damaged in (first.path, first.path.with_suffix(".json")):
        damaged.write_bytes(damaged.read_bytes()[:-9])
        again = build()
        assert (again.reused, spend(again)) == (False, [1, 0])
    assert not list(first.path.parent.glob(".*"))


def test_filters_read_values_as_their_column_does_and_text_stays_text(build):
    odd = "x'); DROP TABLE all_rows; --"
    orders = ORDERS.replace("amount,promo", 'amount,promo,"a""b"').replace("o\n", "o,\n")
    orders = orders.replace("yes\n", f"yes,{odd}\n")
    filters = [
        {"promo": "TRUE"},
        {"amount": ["10", "100"]},
        {"amount": {"at_least": "10", "below": "100"}},
        {'a"b': odd},
        {'a"b': {"none_of": odd}},
        {'a"b': {"missing": "true"}},
        {'a"b': "x"},
    ]
    aggregates = [SPEND | {"where": where} for where in filters]
    table = build(orders=orders, features={"aggregates": aggregates}, as_of=datetime(2026, 1, 1))
    assert table.read().iloc[0].tolist() == ["007", 1, 110, 10, 1, 110, 110, 0]
    assert build.features.names[2] == "orders_amount_at_least_10_below_100_amount_sum"
    assert "passes the filter" in table.notes[0]
    assert FeatureSet.model_validate(build.features.model_dump(mode="json")) == build.features


def test_a_label_is_one_label_however_events_spell_it(build):
    channels = ["Web café", " web  cafe\u0301 ", "WEB\u00a0CAFÉ.", "App"]
    orders = pd.DataFrame({"id": "007", "at": datetime(2025, 3, 1), "channel": channels})
    counted = {"events": "orders", "stats": "count"}
    aggregates = [
        counted | {"where": {"channel": "wEb café"}},
        counted | {"where": {"channel": {"none_of": "Web café"}}},
        {"events": "orders", "column": "channel", "stats": "distinct"},
    ]
    table = build(orders=orders, features={"aggregates": aggregates})
    assert table.read()[build.features.names].iloc[0].tolist() == [3, 1, 2]


def test_attributes_need_one_row_for_each_id(build, tmp_path):
    features = {
        "attributes": {"people": {"table": "people.csv", "id": "id", "columns": ["age"]}},
        "ratios": [{"name": "per_year", "numerator": "orders_amount_sum", "denominator": "age"}],
    }
    (tmp_path / "people.csv").write_text("id,age\n007,40\n")
    assert build(features=features).read()["per_year"].fillna(-1).tolist() == [1 / 40, -1]
    (tmp_path / "people.csv").write_text("id,age\n007,40\n007,41\n")
    with pytest.raises(LiftlineError, match="several rows for id '007'"):
        build(features=features)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": ROWS + ",2025-03-10,0\n"}, "rows.csv, line 4, column 'id'"),
        ({"orders": ORDERS + "007,,1,no\n"}, "orders.csv, line 6, column 'at'"),
        ({"orders": ORDERS + "007,2025-01-01,$1,no\n"}, "line 6, column 'amount'"),
        ({"rows": "id,at\n"}, "rows.csv has no rows"),
        ({"orders": "id,at,amount\n"}, "orders.csv has no rows"),
        ({"id": None}, "Name the `id`"),
        ({"time": None}, "need a cut-off"),
        ({"outcomes": {"orders_amount_sum": OUTCOME["spent"]}}, "Two columns would be named"),
        ({"outcomes": {"y": EventOutcome(events="order", within="1d")}}, "Did you mean 'orders'"),
        ({"features": {"aggregates": [SPEND | {"where": {"promo": "maybe"}}]}}, "true or false"),
    ],
)
def test_bad_input_is_refused_with_the_cause(build, options, message):
    with pytest.raises(LiftlineError, match=message):
        build(**options)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"aggregates": [SPEND, SPEND]}, "Two columns would be named"),
        ({"aggregates": [{"events": "orders", "stats": "sum"}]}, "needs a `column`"),
        ({"ratios": [{"name": "r", "numerator": "a", "denominator": "b"}]}, "uses 'a'"),
        ({"columns": [f"x{n}" for n in range(2000)]}, "the limit is 2,000"),
    ],
)
def test_a_bad_definition_is_refused_before_any_work(build, features, message):
    with pytest.raises(ValidationError, match=message):
        build(features=features)


@pytest.mark.slow
def test_real_purchase_lines_agree_with_pandas(public_data, tmp_path):
    path = public_data / "complete_journey" / "transactions.parquet"
    lines, as_of = pd.read_parquet(path), datetime(2017, 8, 8)
    lines[["household_id"]].drop_duplicates().to_parquet(tmp_path / "rows.parquet")
    zone = lines["transaction_timestamp"].dt.tz
    features = FeatureSet(
        events={"lines": {"table": path, "id": "household_id", "time": "transaction_timestamp"}},
        aggregates=[
            {"events": "lines", "column": "sales_value", "stats": "sum"},
            {"events": "lines", "column": "basket_id", "stats": "distinct"},
        ],
    )
    as_of, rows = as_of.replace(tzinfo=zone), Source.of(tmp_path / "rows.parquet")
    table = build_table(rows, features, tmp_path, id="household_id", as_of=as_of).read()
    past = lines[lines["transaction_timestamp"] < as_of].groupby("household_id")
    expected = past.agg({"sales_value": "sum", "basket_id": "nunique"})
    expected = expected.reindex(table["household_id"], fill_value=0)
    assert table[features.names].to_numpy() == pytest.approx(expected.to_numpy())
