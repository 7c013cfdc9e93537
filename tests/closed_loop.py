"""The starter shop living week by week on Liftline's decisions, through the real flows."""

import numpy as np
import pandas as pd

from liftline.data.shop import COUPONS, Shop
from liftline.pipelines.orchestration import prefect_api, run_flow
from liftline.pipelines.servers import free_port
from liftline.targeting import allocate
from tests.projects import edit, shop

MARGIN, SEND = 0.3, 0.02


def true_menu(world):
    """Every customer's true incremental profit and cost, for each coupon in the coming week."""
    left_alone = world.expected(pd.Series())
    given = {offer: world.expected(pd.Series(offer, left_alone.index)) for offer in COUPONS}
    costs = pd.DataFrame({o: SEND + COUPONS[o] * given[o].purchase_probability for o in COUPONS})
    revenue = pd.DataFrame({o: given[o].revenue - left_alone.revenue for o in COUPONS})
    return MARGIN * revenue - costs, costs


def total(table, offers):
    return float(np.sum([table[offer][offers == offer].sum() for offer in table]))


def weekly_shop(folder, budget, models):
    outcome = {"events": "orders", "sum": "amount", "within": "7d"}
    return shop(
        folder,
        1,
        models=list(models),
        experiment={"outcome": outcome, "include_decisions": True},
        targeting={"budget": budget, "cooling_off": None},
    )


def live(folder, customers, budget, *, seed, weeks=8, models=("auto",), rivals=None):
    """One row a week. `rivals(campaign, world)` may name other policies' offers, to be valued too.
    Halfway, a model that sees only a useless feature challenges the champion."""
    world = Shop(customers, seed, window_days=7)
    campaign = weekly_shop(folder, budget, models)
    rows, (gains, costs) = [], true_menu(world)

    def flow(name, **parameters):
        return run_flow(name, campaign, [parameters])[0].data

    with prefect_api(campaign.state, port=free_port()):
        for week in range(weeks):
            world.write(folder / "data")
            row = {"week": week + 1}
            if week == weeks // 2:
                useless = campaign.features.model_dump(
                    mode="json", include={"events", "attributes"}
                )
                useless["attributes"]["customers"]["columns"] = ["region"]
                edit(campaign.file, features=useless)
                row["damaged"] = flow("train")["alias"]
                edit(campaign.file, features="../features/shop.yaml")
            result = flow("run", as_of=world.now.to_pydatetime())
            offers = pd.read_parquet(result["scores"]).set_index("customer_id").offer
            others = {"oracle": allocate(gains, costs, budget)}
            others |= rivals(campaign, world) if rivals else {}
            row |= {"version": result["scored_by"], "planned_spend": result["spend"]}
            row |= {"true_spend": total(costs, offers), "profit": total(gains, offers)}
            rows.append(row | {name: total(gains, chosen) for name, chosen in others.items()})
            print(rows[-1], flush=True)
            world.advance(offers)
        world.advance(pd.Series())
        world.write(folder / "data")
        monitored = flow("monitor")
    measured = pd.DataFrame(monitored["runs"])[["gain_low", "gain_high", "spend"]]
    return pd.DataFrame(rows).join(measured), monitored["gain"]
