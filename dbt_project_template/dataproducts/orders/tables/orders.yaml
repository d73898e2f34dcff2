# yaml-language-server: $schema=../../../.dpb/table.schema.json
columns:
  - name: status
    rules:
      - accepted_values: [placed, shipped, delivered, returned]
  - name: amount_eur
    rules:
      - not_null  # or a rate is missing
rules:
  - row_count: {min: 1}
