# yaml-language-server: $schema=../../../.dpb/table.schema.json
description: What one euro buys, per day and currency.
build:
  entrypoint: build.py:load_rates
  params: {file: rates.csv}
columns:
  - name: day
    type: date
  - name: currency
    type: text
    rules:
      - accepted_values: [EUR, GBP, NOK, USD]
  - name: rate
    type: numeric(12, 4)
    rules:
      - not_null
      - range: {min: 0.01}
rules:
  - primary_key: [day, currency]
  - sql: {name: no_future, query: "select * from {{ this }} where day > current_date"}
