name: shop
version: "1.0.0"
profile: shop

models:
  shop:
    +materialized: table
