{% macro range_condition(rule) -%}
{{ dpb.outside_bounds(rule.column, rule) }}
{%- endmacro %}
