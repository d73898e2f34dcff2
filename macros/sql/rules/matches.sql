{% macro matches_condition(rule) -%}
{% if rule.dialect == 'duckdb' -%}
not regexp_matches(cast({{ rule.column }} as text), {{ rule.pattern }})
{%- else -%}
cast({{ rule.column }} as text) !~ {{ rule.pattern }}
{%- endif %}
{%- endmacro %}
