{% macro trino__does_not_match(column, pattern) -%}
not regexp_like(cast({{ column }} as varchar), {{ pattern }})
{%- endmacro %}


{# Trino does not read text in a column's type. So values are compared as text, and fractions as numbers. #}
{% macro trino__is_not_among(rule) -%}
case when regexp_like(typeof({{ rule.column }}), '^(decimal|double|real)')
    then not contains(
        filter(transform(array[{{ rule['values'] | join(', ') }}], text -> try_cast(text as double)), number -> number is not null),
        cast(cast({{ rule.column }} as varchar) as double))
    else cast({{ rule.column }} as varchar) not in ({{ rule['values'] | join(', ') }}) end
{%- endmacro %}


{# A bound that is text is a date or a time. #}
{% macro trino__is_out_of_range(rule) -%}
{% set bounds = {} -%}
{% for key in ('min', 'max') -%}
{% set is_text = (rule[key] | string).startswith("'") -%}
{% do bounds.update({key: 'cast(' ~ rule[key] ~ ' as timestamp(6) with time zone)' if is_text else rule[key]}) -%}
{% endfor -%}
{{ dpb.outside_bounds(rule.column, bounds) }}
{%- endmacro %}


{#
  Trino takes longer to plan a subquery than to scan a small table, so keys and references are proved in the scan too.
  A type that it cannot group, it cannot compare either, so these fail wherever dbt's queries would.
#}
{% macro trino__breaks_in_scan(test) -%}
{% if test.reference -%}
count(case when {{ test.reference.column }} is not null and dpb_{{ test.name }} is null then 1 end)
{%- elif test.key | length == 1 -%}
count({{ '*' if test.no_nulls else test.key[0] }}) - count(distinct {{ test.key[0] }})
{%- endif %}
{%- endmacro %}
