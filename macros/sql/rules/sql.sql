{% macro sql_rows(rule) -%}
select * from (
{{ rule.query }}
) as returned
{%- endmacro %}
