{# DuckDB has no roles, so the column is NULL for all. It keeps its type. #}
{% macro duckdb_mask(column) -%}
case when false then {{ column }} end
{%- endmacro %}
