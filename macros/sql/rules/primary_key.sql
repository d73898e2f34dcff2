{% macro primary_key_rows(rule) -%}
{% set key = rule.columns | join(', ') -%}
select *
from (
    select {{ key }}, count(*) over (partition by {{ key }}) as dpb_occurrences
    from {{ dpb.checked_rows(rule) }}
) as counted
where dpb_occurrences > 1 or {{ rule.columns | join(' is null or ') }} is null
{%- endmacro %}
