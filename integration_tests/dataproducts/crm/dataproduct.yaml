dbt:
  select: people
outputs:
  crm_v1:
    tables:
      - name: people
        columns: [id, email, {name: land, as: country}]
