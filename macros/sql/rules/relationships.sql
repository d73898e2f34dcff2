{% macro relationships_rows(rule) -%}
select checked.*
from {{ dpb.checked_rows(rule) }}
where checked.{{ rule.column }} is not null
  and not exists (select 1 from {{ rule.to }} as parent where parent.{{ rule.to_column }} = checked.{{ rule.column }})
{%- endmacro %}
