# Each feature is named for what it is, such as orders_amount_sum_30d.
events:
  orders: {table: ../data/orders.parquet, id: customer_id, time: ordered_at}
  visits: {table: ../data/visits.parquet, id: customer_id, time: visited_at}

attributes:
  customers:
    table: ../data/customers.parquet
    id: customer_id
    columns: [age, channel, region, newsletter]

aggregates:
  - {events: orders, stats: [count], windows: [30d, 180d]}
  - {events: orders, column: amount, stats: [sum, mean, max], windows: [180d]}
  - {events: orders, column: category, stats: [distinct], windows: [180d]}
  - {events: orders, stats: [recency]}
  - {events: orders, name: promoted, where: {used_promotion: true}, stats: [count], windows: [180d]}
  - {events: visits, stats: [count], windows: [30d, 180d]}
  - {events: visits, stats: [recency]}

ratios:
  - {name: promoted_share, numerator: promoted_count_180d, denominator: orders_count_180d}
  - {name: orders_a_visit, numerator: orders_count_180d, denominator: visits_count_180d}
