version: 2

models:
  - name: orders
    description: One row per order, in euros at the rate of its day.
    config:
      access: public
    columns:
      - name: order_id
        data_tests: [unique, not_null]
