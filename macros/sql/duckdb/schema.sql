{% macro duckdb_create_schema(home, input) -%}
create schema if not exists {{ home }}
{%- endmacro %}
