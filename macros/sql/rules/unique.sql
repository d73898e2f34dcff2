{% macro unique_rows(rule) -%}
select *
from (
    select {{ rule.column }}, count(*) over (partition by {{ rule.column }}) as dpb_occurrences
    from {{ dpb.checked_rows(rule) }}
    where {{ rule.column }} is not null
) as counted
where dpb_occurrences > 1
{%- endmacro %}
