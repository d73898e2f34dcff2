version: 2

models:
  - name: customers
    description: One row per customer.
    config:
      access: public
    columns:
      - name: customer_id
        data_tests: [unique, not_null]
