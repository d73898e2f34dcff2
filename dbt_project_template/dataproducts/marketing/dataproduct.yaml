# yaml-language-server: $schema=../../.dpb/dataproduct.schema.json
owner: growth-team
description: What each customer is worth, and whom to write to.
dbt:
  select: path:models/marketing
# Its refs make customers_v1 and orders_v1 its inputs, so it runs when both have been updated.
outputs:
  marketing_v1:
    tables:
      - name: customer_value
        columns: [customer_id, email, country, orders, revenue_eur]
      - mailing_list
    readers: [analyst]
    pii_readers: [campaigns]
