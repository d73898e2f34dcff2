warehouse: duckdb
output_dir: target/generated  # only the macros are needed here
dbt:
  external: [tag:not_published]
