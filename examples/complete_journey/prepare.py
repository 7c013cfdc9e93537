"""List every household that had shopped before mailing 13, and whether it was sent that mailing."""

from pathlib import Path

import pandas as pd

MAILING = 13
folder = Path(__file__).parent
mailings = pd.read_parquet(folder / "campaign_descriptions.parquet").set_index("campaign_id")
start = mailings.start_date[MAILING]
sent = pd.read_parquet(folder / "campaigns.parquet").query("campaign_id == @MAILING")
purchases = pd.read_parquet(folder / "transactions.parquet")
households = purchases.query("transaction_timestamp < @start")[["household_id"]].drop_duplicates()
mailed = households.household_id.isin(sent.household_id)
households["arm"] = mailed.map({True: "mailed", False: "not mailed"})
households.assign(start_date=start).to_parquet(folder / "mailing.parquet", index=False)
