{# Changes with any write to the table `relation`. #}
{% macro postgres_signature(relation, input) -%}
select count(*), max(tableoid), sum(xmin::text::bigint) from {{ relation }}
{%- endmacro %}


{# Each schema of dpb's own, what its records say of themselves, and whether it is this user's. #}
{% macro postgres_labels(home, input) -%}
select nspname, description, pg_has_role(relowner, 'USAGE') from pg_class
join pg_namespace on pg_namespace.oid = relnamespace
join pg_description on objoid = pg_class.oid and classoid = 'pg_class'::regclass and objsubid = 0
where relname = '_dpb_builds' and starts_with(description, '{"project"')
{%- endmacro %}


{# This user's views and copies that bear a product's mark: its name, and their kind, schema and name. #}
{% macro postgres_published(home, input) -%}
select {{ dpb.marked_product('description') }}, case relkind when 'v' then 'view' else 'table' end, nspname, relname
from pg_class
join pg_namespace on pg_namespace.oid = relnamespace
join pg_description on objoid = pg_class.oid and classoid = 'pg_class'::regclass and objsubid = 0
where starts_with(description, '{{ dpb.mark() }}') and relkind in ('v', 'r') and pg_has_role(relowner, 'USAGE')
{%- endmacro %}
