# yaml-language-server: $schema=../../.dpb/dataproduct.schema.json
owner: crm-team
description: The people who have an account with the shop.
dbt:
  select: path:models/customers  # the seed that it reads comes along
inputs:
  - source: web_shop
    schedule: "0 5 * * *"
outputs:
  customers_v1:  # with no `tables`, it holds the models with `access: public`
    readers: [analyst]
    pii_readers: [support]
    pii_products: [marketing]
    freshness: 26h
