{% macro row_count_rows(rule) -%}
select count(*) as row_count
from {{ dpb.checked_rows(rule) }}
having {{ dpb.outside_bounds('count(*)', rule) }}
{%- endmacro %}
