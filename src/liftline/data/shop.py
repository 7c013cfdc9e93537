"""A simulated shop whose customers' true responses to coupons are known.

In each window a customer buys at most once, with a chance that depends on their kind and on the
coupon that they hold. Revenue is the value of the basket before the coupon is taken off.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from liftline.data.writing import write_table
from liftline.errors import LiftlineError, suggestion

CONTROL = "holdout"
COUPONS = {"coupon_5": 5.0, "coupon_10": 10.0, "coupon_20": 20.0}

_OPENED = pd.Timestamp("2025-01-06")
_HISTORY_DAYS = 180
_CATEGORIES = ["clothing", "home", "beauty", "electronics"]
_CHANNELS = ["deals_site", "search", "referral", "store"]
_KINDS = pd.DataFrame(
    {
        "share": [0.30, 0.20, 0.12, 0.38],
        "chance": [0.10, 0.55, 0.36, 0.07],  # of a purchase in 14 days, without a coupon
        "response": [0.52, 0.0, -0.24, 0.0],  # what a coupon that is large enough adds to it
        "visits": [2.2, 1.8, 0.6, 0.5],  # in 14 days
        "promotion_use": [0.75, 0.25, 0.04, 0.15],
        "age": [31, 42, 54, 44],
        "newsletter": [0.75, 0.55, 0.15, 0.35],
        "from_deals_site": [0.50, 0.10, 0.04, 0.12],
    },
    index=["persuadable", "sure_thing", "put_off", "indifferent"],
)


class Shop:
    """Half a year of history, then a randomised test of three coupons and its response window."""

    def __init__(self, customers: int = 40_000, seed: int = 0, window_days: int = 14) -> None:
        if customers < 1 or window_days < 1:
            raise LiftlineError("A shop needs at least one customer and a window of a day or more.")
        self._random = np.random.default_rng(seed)
        self._window = pd.Timedelta(days=window_days)
        self._logs: dict[str, list[pd.DataFrame]] = {"orders": [], "visits": []}
        self._populate(customers)
        self.now = _OPENED
        for _ in range(-(-_HISTORY_DAYS // window_days)):
            self.advance(pd.Series())
        offers = self._random.choice([CONTROL, *COUPONS], customers)
        self._assignments = pd.DataFrame(
            {"customer_id": self._ids, "assigned_at": self.now, "offer": offers}
        )
        self.advance(pd.Series(offers, self._ids))
        # The log runs on, so that no outcome window of the test is cut short.
        self.advance(pd.Series())

    def expected(self, offers: pd.Series) -> pd.DataFrame:
        """Every customer's true expectations for the next window, given offers by customer_id."""
        chance = self._purchase_chance(self._coupon_values(offers))
        return pd.DataFrame(
            {"revenue": chance * self._basket, "purchase_probability": chance}, self._ids
        )

    def advance(self, offers: pd.Series) -> None:
        """Live through the next window. Customers who are not in `offers` get none."""
        random, coupons = self._random, self._coupon_values(offers)
        buyers = np.flatnonzero(random.random(len(coupons)) < self._purchase_chance(coupons))
        count = len(buyers)
        self._log(
            "orders",
            "ordered_at",
            buyers,
            amount=(self._basket[buyers] * random.gamma(25, 1 / 25, count)).round(2),
            used_promotion=(coupons[buyers] > 0) | (random.random(count) < self._thrift[buyers]),
            category=pd.Categorical.from_codes(random.integers(4, size=count), _CATEGORIES),
        )
        visitors = np.repeat(np.arange(len(coupons)), random.poisson(self._visit_rate))
        self._log("visits", "visited_at", visitors)
        self.now += self._window

    def write(self, folder: Path) -> None:
        """Write customers, orders, visits, assignments and truth as Parquet files."""
        left_alone = self.expected(pd.Series())["revenue"]
        effects = {
            f"effect_{offer}": self.expected(pd.Series(offer, self._ids))["revenue"] - left_alone
            for offer in COUPONS
        }
        truth = pd.DataFrame({"kind": self._kinds, **effects}, self._ids).reset_index()
        tables = {"customers": self._customers, "assignments": self._assignments, "truth": truth}
        tables |= {name: pd.concat(parts) for name, parts in self._logs.items()}
        for name, table in tables.items():
            write_table([table], Path(folder) / f"{name}.parquet")

    def _populate(self, count: int) -> None:
        random = self._random
        self._ids = pd.Index(
            [f"{number:07d}" for number in range(1, count + 1)], name="customer_id"
        )
        kinds = _KINDS.iloc[random.choice(len(_KINDS), count, p=_KINDS["share"])]
        traits = {name: column.to_numpy() for name, column in kinds.items()}
        self._kinds = kinds.index.to_numpy()
        fortnights = self._window / pd.Timedelta(days=14)
        keenness = random.uniform(0.75, 1.25, count)
        self._chance = 1 - (1 - traits["chance"] * keenness) ** fortnights
        tempted = 1 - (1 - (traits["chance"] + traits["response"]) * keenness) ** fortnights
        self._response = tempted - self._chance
        self._visit_rate = traits["visits"] * fortnights * random.gamma(4, 1 / 4, count)
        self._thrift = traits["promotion_use"]
        self._basket = np.clip(random.normal(80, 16, count), 45, 130)
        # Those with larger baskets take a larger coupon to move, so the best size differs.
        self._tempting_value = 5.5 * (self._basket / 80) ** 3
        channel = np.where(
            random.random(count) < traits["from_deals_site"], 0, random.integers(1, 4, count)
        )
        age = np.clip(random.normal(traits["age"], 11), 18, 90).round()
        self._customers = pd.DataFrame(
            {
                "customer_id": self._ids,
                "age": np.where(random.random(count) < 0.08, np.nan, age),
                "channel": pd.Series(np.take(_CHANNELS, channel)).mask(random.random(count) < 0.05),
                "region": random.choice(["north", "south", "east", "west"], count),
                "newsletter": random.random(count) < traits["newsletter"],
            }
        )

    def _coupon_values(self, offers: pd.Series) -> np.ndarray:
        values, given = {CONTROL: 0.0, **COUPONS}, offers.dropna()
        if unknown := set(given.unique()) - set(values):
            offer = unknown.pop()
            raise LiftlineError(f"The shop has no offer {offer!r}. {suggestion(offer, values)}")
        if len(strangers := given.index[~given.index.isin(self._ids)]):
            raise LiftlineError(
                f"The shop has no customer {strangers.tolist()[0]!r}. Its ids are text."
            )
        return given.map(values).astype(float).reindex(self._ids, fill_value=0.0).to_numpy()

    def _purchase_chance(self, coupons: np.ndarray) -> np.ndarray:
        pull = coupons**3 / (coupons**3 + self._tempting_value**3)
        # Any coupon annoys those who are put off, whatever its size.
        return self._chance + self._response * np.where(self._response < 0, coupons > 0, pull)

    def _log(self, log: str, time_column: str, customers: np.ndarray, **details: object) -> None:
        seconds = self._random.integers(int(self._window.total_seconds()), size=len(customers))
        times = self.now.to_datetime64() + seconds.astype("timedelta64[s]")
        events = pd.DataFrame({"customer_id": self._ids[customers], time_column: times, **details})
        self._logs[log].append(events.iloc[np.argsort(seconds, kind="stable")])
