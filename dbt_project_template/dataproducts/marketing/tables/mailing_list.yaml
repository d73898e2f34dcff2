# yaml-language-server: $schema=../../../.dpb/table.schema.json
description: Subscribers, each with the campaign that suits them.
build:
  entrypoint: build.py:pick_campaigns
  params: {loyal_from_eur: 100}
  needs: [customer_value]
columns:
  - name: customer_id
    type: integer
    rules:
      - unique
      - relationships: customers_v1.customers
  - name: email  # PII, by the mark on raw_customers.email
    type: text
    rules:
      - not_null: {severity: warning}  # in a copy that borrows customers_v1, it is masked
  - name: campaign
    type: text
    rules:
      - accepted_values: [welcome, come_back, thank_you]
