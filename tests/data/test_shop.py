import pandas as pd
import pytest

from liftline.data.shop import COUPONS, Shop
from liftline.errors import LiftlineError


def tables(shop, folder):
    shop.write(folder)
    return {path.stem: pd.read_parquet(path) for path in folder.glob("*.parquet")}


def revenue_since(start, days, orders, ids):
    inside = orders["ordered_at"].between(start, start + pd.Timedelta(days=days), inclusive="left")
    return orders[inside].groupby("customer_id")["amount"].sum().reindex(ids, fill_value=0)


def test_the_past_test_shows_the_true_effects_and_sizes_differ(tmp_path):
    shop = tables(Shop(20_000), tmp_path)
    test, truth = shop["assignments"].set_index("customer_id"), shop["truth"]
    revenue = revenue_since(test["assigned_at"].iloc[0], 14, shop["orders"], test.index)
    arms = revenue.groupby(test["offer"]).agg(["mean", "sem"])
    for offer in COUPONS:
        found = arms["mean"][offer] - arms["mean"]["holdout"]
        assert found == pytest.approx(truth[f"effect_{offer}"].mean(), abs=4 * arms["sem"][offer])
    by_kind = truth.groupby("kind")["effect_coupon_10"].mean()
    assert by_kind["put_off"] < by_kind["sure_thing"] == 0 < by_kind["persuadable"]


def test_coupons_pay_for_persuadables_and_the_best_size_differs(tmp_path):
    shop = Shop(4000)
    kinds = tables(shop, tmp_path)["truth"].set_index("customer_id")["kind"]
    profit = {}
    for offer, cost in {"holdout": 0, **COUPONS}.items():
        expected = shop.expected(pd.Series(offer, kinds.index))
        profit[offer] = 0.3 * expected["revenue"] - cost * expected["purchase_probability"]
    best = pd.DataFrame(profit).idxmax(axis=1)
    assert set(best[kinds != "persuadable"]) == {"holdout"}
    shares = best[kinds == "persuadable"].value_counts(normalize=True)
    assert shares[["coupon_5", "coupon_10"]].min() > 0.2
    assert shares.get("holdout", 0) < 0.05


def test_the_shop_lives_on_as_it_expects_to(tmp_path):
    shop = Shop(8000, seed=1, window_days=7)
    ids = tables(shop, tmp_path)["customers"]["customer_id"]
    offers, start = pd.Series("coupon_10", ids[::2]), shop.now
    expected = shop.expected(offers)["revenue"]
    shop.advance(offers)
    revenue = revenue_since(start, 7, tables(shop, tmp_path)["orders"], ids)
    assert shop.now == start + pd.Timedelta(days=7)
    for group in (slice(0, None, 2), slice(1, None, 2)):
        seen = revenue.iloc[group]
        assert seen.mean() == pytest.approx(expected.iloc[group].mean(), abs=3 * seen.sem())
    with pytest.raises(LiftlineError, match="no customer 1"):
        shop.advance(pd.Series({1: "coupon_5"}))


def test_a_seed_gives_the_same_shop(tmp_path):
    first, second = (tables(Shop(200, seed=3), tmp_path / name) for name in "ab")
    assert len(first) == 5
    for name, table in first.items():
        pd.testing.assert_frame_equal(table, second[name])
