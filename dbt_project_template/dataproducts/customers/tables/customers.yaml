# yaml-language-server: $schema=../../../.dpb/table.schema.json
# No `build`, so this adds rules to the dbt model of the same name. They become dbt tests.
columns:
  - name: email
    rules:
      - unique
      - matches: "^[^@]+@[^@]+$"
  - name: country
    rules:
      - accepted_values: {values: [DE, GB, NL, NO, US], severity: warning}
