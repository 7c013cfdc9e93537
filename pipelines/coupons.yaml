# Learn from a past coupon test, then decide who gets which coupon today.
# Paths are relative to this file. Every key is described in docs/campaign.md.
name: coupons

experiment:
  table: ../data/assignments.parquet
  id: customer_id
  time: assigned_at # features see only events strictly before this
  treatment: offer
  control: holdout
  assignment: randomized # or observational
  outcome: {events: orders, sum: amount, within: 14d}
  # include_decisions: true # once decisions are really sent, learn from them too

features: ../features/shop.yaml
models: ../models/default.yaml
tracking: ../mlflow_config/local.yaml

targeting:
  audience: ../data/customers.parquet
  margin: 0.3
  budget: 40000
  costs:
    coupon_5: {per_send: 0.02, per_redemption: 5}
    coupon_10: {per_send: 0.02, per_redemption: 10}
    coupon_20: {per_send: 0.02, per_redemption: 20}
  holdout: 0.05
  explore: 0.01
  cooling_off: 14d
  rules: 2

schedule: {train: "0 3 * * 1", score: "0 6 * * *", monitor: "0 7 * * 1", timezone: UTC}
