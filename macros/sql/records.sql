{#
  dpb's own tables, in the schema `home`. The same SQL serves DuckDB and Postgres.
  `input` is JSON, as a SQL literal.
#}

{% macro create_schema(home, input) -%}
create schema if not exists {{ home }}
{%- endmacro %}


{% macro open_records(home, input) -%}
create schema if not exists {{ home }};
create table if not exists {{ home }}._dpb_builds (
    format_version integer not null default 1,
    table_name text not null,
    state text not null,  -- building, built or passed
    run_id text not null,
    code text,
    database_name text,
    schema_name text,
    identifier text,
    dbt_schema text,
    pii_columns text,  -- a JSON list: masked, if the table has them
    marked_columns text,  -- a JSON list: its own marks, which it must have
    updated_at timestamptz not null default current_timestamp
);
create table if not exists {{ home }}._dpb_views (
    port text not null,
    view_name text not null,
    table_name text not null,
    copy_name text not null,
    masked_columns text not null,  -- a JSON list
    row_count bigint,
    run_id text not null,
    published_at timestamptz not null default current_timestamp
);
select max(format_version) from {{ home }}._dpb_builds
{%- endmacro %}


{% macro record_builds(home, input) -%}
delete from {{ home }}._dpb_builds where table_name in (select key from json_each({{ input }}));
insert into {{ home }}._dpb_builds (
    table_name, state, run_id, code, database_name, schema_name, identifier, dbt_schema,
    pii_columns, marked_columns
)
select key, value->>'state', value->>'run_id', value->>'code',
       coalesce(value->>'database', current_database()), value->>'schema', value->>'identifier',
       value->>'dbt_schema', value->>'pii', value->>'marked'
from json_each({{ input }})
{%- endmacro %}


{# A check counts only for the run that built the table. #}
{% macro record_checks(home, input) -%}
update {{ home }}._dpb_builds
set state = (checked.value->>'state'), updated_at = current_timestamp
from json_each({{ input }}) as checked
where table_name = checked.key and run_id = (checked.value->>'run_id') and state <> 'building'
{%- endmacro %}
