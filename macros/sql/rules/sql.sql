{% macro sql_rows(rule) -%}
{{ rule.query }}
{%- endmacro %}
