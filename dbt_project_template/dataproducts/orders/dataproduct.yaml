# yaml-language-server: $schema=../../.dpb/dataproduct.schema.json
owner: orders-team
description: Orders in euros, and the exchange rates behind them.
dbt:
  select: path:models/orders
inputs:
  - source: web_shop
    schedule: "0 5 * * *"
outputs:
  orders_v1:
    tables: [orders, fx_rates]
    readers: [analyst]
    freshness: 26h
