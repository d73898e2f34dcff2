{# Changes with the rows of `relation`. #}
{% macro duckdb_signature(relation, input) -%}
select count(*), sum(hash(_dpb_row)) from {{ relation }} as _dpb_row
{%- endmacro %}


{# Each schema of dpb's own, what its records say of themselves, and whether it is this user's. #}
{% macro duckdb_labels(home, input) -%}
select schema_name, comment, true from duckdb_tables()
where database_name = current_database() and table_name = '_dpb_builds' and comment is not null
{%- endmacro %}


{# The views and copies that bear a product's mark: its name, and their kind, schema and name. #}
{% macro duckdb_published(home, input) -%}
select {{ dpb.marked_product('comment') }}, kind, schema_name, name
from (
    select comment, 'view' as kind, database_name, schema_name, view_name as name from duckdb_views()
    union all
    select comment, 'table', database_name, schema_name, table_name from duckdb_tables()
)
where database_name = current_database() and starts_with(comment, '{{ dpb.mark() }}')
{%- endmacro %}
