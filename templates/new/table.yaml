# A table of this product. `dpb schema table` lists every key.

# description: One exchange rate per day and currency.

# With `build`, Python builds the table. Without it, this file adds to the dbt table of the same name.
# build:
#   entrypoint: build.py:load_rates
#   params: {base: EUR}
#   needs: [currencies]

# columns:
#   - name: currency
#     rules: [not_null]
#   - name: entered_by
#     pii: true

# rules:
#   - row_count: {min: 1}
