version: 2

seeds:
  - name: raw_customers
    description: Accounts, as the web shop exports them.
    columns:
      # Marked once, here. A column of the same name downstream is PII too.
      - name: email
        config:
          meta: {pii: true}
      - name: phone
        config:
          meta: {pii: true}

  - name: raw_orders
    description: Orders, as the web shop exports them.
    config:
      column_types:
        amount: numeric(12, 2)
