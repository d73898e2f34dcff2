{# Returns what the caller must do, in order: see docs/architecture.md. #}
{% macro duckdb_publish(home, input) -%}
set variable dpb_request = {{ input }};
create or replace temp macro dpb_name(name) as '"' || replace(name, '"', '""') || '"';
create or replace temp macro dpb_text(text) as '''' || replace(text, '''', '''''') || '''';
create or replace temp macro dpb_at(schema_name, name) as
    dpb_name(current_database()) || '.' || dpb_name(schema_name) || '.' || dpb_name(name);
-- A view that leaves the database out still works in a renamed copy of the file.
create or replace temp macro dpb_from(schema_name, name) as
    if(lower(schema_name) = lower(current_database()), dpb_at(schema_name, name),
       dpb_name(schema_name) || '.' || dpb_name(name));
create or replace temp macro dpb_unnumbered(name) as regexp_replace(lower(name), '(_[0-9]+)+$', '');
create or replace temp macro dpb_list(list) as coalesce(list::json::text[], []);

with recursive request as (
    select given, given->>'home' as home, given->>'run_id' as run_id, (given->>'mode') = 'publish' as with_data,
           (given->>'keep_unchanged') = 'true' as keep_unchanged, '{{ dpb.mark() }}' || (given->>'product') as mark
    from (select getvariable('dpb_request')::json as given)
),
builds as materialized (
    select wanted.key as table_name, database_name, schema_name, identifier, "materialized",
           dpb_list(wanted.value) || dpb_list(pii_columns) as pii, dpb_list(marked_columns) as marked
    from {{ dpb.wanted_tables() }}
    left join {{ home }}._dpb_builds on table_name = wanted.key
),
relations as materialized (
    select schema_name, table_name as name, 'table' as kind, split_part(comment, chr(10), 1) as comment, sql
    from duckdb_tables() where database_name = current_database()
    union all
    select schema_name, view_name, 'view', split_part(comment, chr(10), 1), sql
    from duckdb_views() where database_name = current_database() and not internal
),
catalog_columns as materialized (
    select lower(schema_name) as in_schema, lower(table_name) as in_table, column_name, column_index, data_type
    from duckdb_columns() where database_name = current_database()
),

-- With data: the views that the product declares, over the tables as they were built.
declared as materialized (
    select port, entry->>'name' as name, entry->>'table' as table_name, entry->>'copy' as copy_name,
           if((entry->>'commit') = 'live', 'view', 'table') as copy_kind, (entry->'columns')::json[] as picks,
           entry->>'version' as version, coalesce(entry->>'warnings', '[]') as warnings
    from (select port->>'name' as port, unnest((port->'views')::json[]) as entry
          from (select unnest((given->'ports')::json[]) as port from request where with_data))
),
-- With the cache: those whose copy is as it should be already.
unchanged as materialized (
    select port, declared.name, recorded.run_id as first_run_id from declared
    join {{ home }}._dpb_views as recorded using (port, copy_name, version)
    join request on keep_unchanged
    join relations on (schema_name, relations.name, kind) = (home, copy_name, copy_kind)
),
built_columns as materialized (
    select port, name, column_name, column_index, data_type
    from declared
    join builds using (table_name)
    join catalog_columns on in_schema = lower(schema_name) and in_table = lower(identifier)
    where lower(database_name) = lower(current_database())
),
picked as materialized (
    select port, name, pick->>'name' as column_name, coalesce(pick->>'as', pick->>'name') as shown_as, position
    from (select port, name, unnest(picks) as pick, generate_subscripts(picks, 1) as position from declared)
),
-- Without: the views that are there, which only gain masks.
published as (
    select port, view_name as name, table_name, copy_name, view_columns::json[] as entries
    from {{ home }}._dpb_views
    join relations on lower(schema_name) = lower(port) and lower(relations.name) = lower(view_name)
    join request on comment = mark and not with_data
),

views as materialized (
    select port, name, table_name, copy_name, version from declared
    union all
    select port, name, table_name, copy_name, null from published
),
shown as materialized (
    select port, name, column_name, shown_as,
           -- DuckDB numbers a repeated `email`: `email_1`, which is foreseen, or if that is taken, `email_2`.
           was_masked or coalesce(list_contains(pii, lower(column_name))
                                  or list_has_all(pii, [dpb_unnumbered(column_name), dpb_unnumbered(column_name) || '_1']),
                                  false) as masked,
           -- New columns go after those that the view has.
           row_number() over (partition by port, name order by old.column_index nulls last, position) as position
    from (
        select port, name, column_name, shown_as, position, false as was_masked from picked
        union all
        select port, name, column_name, column_name, column_index, false
        from built_columns anti join picked using (port, name)
        union all
        select port, name, entry->>'from', entry->>'name', 0, (entry->>'masked')::boolean
        from (select port, name, unnest(entries) as entry from published)
    )
    join views using (port, name)
    left join builds using (table_name)
    left join (select in_schema, in_table, lower(column_name) as old_name, column_index from catalog_columns) as old
        on in_schema = lower(port) and in_table = lower(name) and old_name = lower(shown_as)
),
selects as (
    select port, name,
           string_agg(dpb_name(column_name) || ' as ' || dpb_name(shown_as), ', ' order by position) as copied,
           string_agg(if(masked, printf('{{ dpb.duckdb_mask('%s') }} as ', dpb_name(shown_as)), '')
                      || dpb_name(shown_as), ', ' order by position) as masking,
           list(json_object('name', shown_as, 'from', lower(column_name), 'masked', masked)
                order by position)::json::text as view_columns,
           coalesce(list(shown_as order by position) filter (masked), [])::json::text as masked_columns
    from shown group by port, name
),
unwanted as materialized (
    select relations.* from relations, request
    where comment = mark and with_data and (lower(schema_name), lower(name), kind) not in (
        select (lower(port), lower(name), 'view') from declared
        union all
        select (lower(home), lower(copy_name), copy_kind) from declared, request
    )
),
-- DuckDB does not know what depends on a view, so those that might are tried once the change is made.
shrunk as (
    select schema_name as port, name from unwanted
    union
    select port, name from declared
    join catalog_columns on in_schema = lower(port) and in_table = lower(name)
    where (port, name, lower(column_name), data_type) not in (
        select (shown.port, shown.name, lower(shown_as), data_type) from shown
        join built_columns as built
            on (built.port, built.name, lower(built.column_name)) = (shown.port, shown.name, lower(shown.column_name)))
),
foreign_views as materialized (
    select schema_name, name, lower(sql) as sql from relations, request
    where kind = 'view' and comment is distinct from mark and exists (from shrunk)
),
at_risk as (
    select reader.schema_name, reader.name from shrunk, foreign_views as reader
    where contains(sql, lower(shrunk.port)) and contains(sql, lower(shrunk.name))
    union
    select reader.schema_name, reader.name from at_risk, foreign_views as reader
    where regexp_matches(sql, '\b' || regexp_escape(lower(at_risk.name)) || '\b')
),

refusals as (
    select 'the table ' || table_name || ' was built as ' || database_name || '.' || schema_name || '.'
           || identifier || ', which is not in this database' as reason
    from declared join builds using (table_name) anti join built_columns using (port, name)
    union all
    select table_name || ' has no column ' || column_name || ', which the view ' || port || '.' || name || ' lists'
    from declared semi join built_columns using (port, name) join picked using (port, name)
    where (port, name, lower(column_name)) not in (select (port, name, lower(column_name)) from built_columns)
    union all
    select table_name || ' has no column ' || wanted || ', which is marked as PII. If it was renamed, move the mark.'
    from (select table_name, schema_name, identifier, unnest(marked) as wanted from builds, request where with_data)
    join catalog_columns on in_schema = lower(schema_name) and in_table = lower(identifier)
    group by table_name, wanted
    having not bool_or(split_part(lower(column_name), '.', 1) = split_part(wanted, '.', 1))
    union all
    select 'the ' || kind || ' ' || schema_name || '.' || relations.name || ' is in the way: '
           || if(comment like 'Published by dpb %', 'it was p' || comment[2:], 'dpb did not make it')
           || '. Drop or rename it, or name the view otherwise with `as`.'
    from relations
    join (select port as wanted_schema, name as wanted from declared
          union all
          select home, copy_name from declared, request)
        on lower(schema_name) = lower(wanted_schema) and lower(relations.name) = lower(wanted)
    join request on comment is distinct from mark
),
statements as (
    select 1 as step, 'drop ' || kind || ' ' || dpb_at(schema_name, name) as statement,
           'cannot drop ' || name as failure
    from unwanted
    union
    select 1, 'delete from ' || dpb_at(home, '_dpb_views'), 'cannot record the publish' from request where with_data
    union
    select 2, 'create schema if not exists ' || dpb_name(current_database()) || '.' || dpb_name(port),
           'cannot create the schema ' || port
    from declared
    union
    select 3, if(first_run_id is not null, '', 'create or replace ' || copy_kind || ' ' || dpb_at(home, copy_name)
                 || ' as select ' || copied || ' from ' || dpb_from(schema_name, identifier) || '; ')
              || 'comment on ' || copy_kind || ' ' || dpb_at(home, copy_name) || ' is ' || dpb_text(mark) || '; '
              || 'insert into ' || dpb_at(home, '_dpb_views') || ' by name select '
              || dpb_text(port) || ' as port, ' || dpb_text(name) || ' as view_name, '
              || dpb_text(table_name) || ' as table_name, ' || dpb_text(copy_name) || ' as copy_name, '
              || dpb_text(view_columns) || ' as view_columns, ''[]'' as pii_readers, '
              || coalesce(dpb_text(version), 'null') || ' as version, ' || dpb_text(warnings) || ' as warnings, '
              || dpb_text(coalesce(first_run_id, run_id)) || ' as run_id'
              || if(copy_kind = 'table', ', count(*) as row_count from ' || dpb_at(home, copy_name), ''),
           'cannot copy ' || table_name
           || if("materialized" = 'view', ' (if it reads an attached database, materialize it as a table)', '')
    from declared join selects using (port, name) join builds using (table_name)
    left join unchanged using (port, name), request
    union
    select 4, 'create or replace view ' || dpb_at(port, name)
              || ' as select ' || masking || ' from ' || dpb_from(home, copy_name) || '; '
              || 'comment on view ' || dpb_at(port, name) || ' is '
              || dpb_text(mark || chr(10) || 'Masked: ' || masked_columns
                          || coalesce(chr(10) || 'Version: ' || version, ''))
              || if(with_data, '', '; update ' || dpb_at(home, '_dpb_views') || ' set view_columns = '
                                   || dpb_text(view_columns) || ' where copy_name = ' || dpb_text(copy_name)),
           'cannot create the view ' || port || '.' || name
    from views join selects using (port, name), request
    union
    select 5, 'select * from ' || dpb_at(schema_name, name) || ' limit 0',
           'the view ' || schema_name || '.' || name || ' would break. Change or drop it first, '
           || 'or publish the change as a new port'
    from at_risk
)
select kind, text, failure from (
    select distinct 0 as step, 'refusal' as kind, reason as text, null as failure from refusals
    union all
    select step, 'statement', statement, failure from statements
) order by step, text
{%- endmacro %}
