# An observational campaign: a grocer chose which households got a coupon mailing.
# Put the Complete Journey tables (84.51 and dunnhumby, by way of Boehmke and Mortimer's
# completejourney) in this folder as Parquet, then run prepare.py once.
name: complete_journey
experiment:
  table: mailing.parquet
  id: household_id
  time: start_date
  treatment: arm
  control: not mailed
  assignment: observational
  outcome: {events: purchases, sum: sales_value, within: 28d}
features:
  events:
    purchases: {table: transactions.parquet, id: household_id, time: transaction_timestamp}
  aggregates:
    - {events: purchases, column: sales_value, stats: [sum], windows: [28d, 91d, 182d]}
    - {events: purchases, column: basket_id, stats: [distinct], windows: [28d, 182d]}
    - {events: purchases, column: retail_disc, stats: [sum], windows: [182d]}
    - {events: purchases, column: coupon_disc, stats: [sum], windows: [182d]}
    - {events: purchases, stats: [recency]}
