{% macro not_null_condition(rule) -%}
{{ rule.column }} is null
{%- endmacro %}
