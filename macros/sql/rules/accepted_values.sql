{# The values are untyped text, which the warehouse reads in the column's type. #}
{% macro accepted_values_condition(rule) -%}
{{ rule.column }} not in ({{ rule['values'] | join(', ') }})
{%- endmacro %}
