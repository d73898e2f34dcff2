# A data product: what it builds, what it reads, and what it offers. `dpb schema dataproduct` lists every key.

# owner: orders-team
# description: Orders and the customers who placed them.

# Its dbt models, seeds and snapshots. Ancestors that no product selects come along.
# dbt:
#   select: [path:models/orders]

# What starts it. A ref() to another product's port makes that port an input by itself.
# inputs:
#   - source: shop
#     schedule: "0 5 * * *"

# Its ports: schemas of views that show only audited data, with PII masked.
# outputs:
#   orders_v1:
#     tables: [orders, customers]
#     readers: [analyst]
