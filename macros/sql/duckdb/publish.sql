{#
  Returns the steps of a publish, in order, as (statement, what to say if it fails).
  A row with no statement is a refusal: then none of them may run.
#}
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
create or replace temp macro dpb_list(list) as coalesce(list::json::text[], []);

with request as (
    select given, given->>'home' as home, given->>'run_id' as run_id,
           (given->>'access_only')::boolean as access_only,
           'Published by dpb for the data product ' || (given->>'product') as mark
    from (select getvariable('dpb_request')::json as given)
),
builds as (
    select * from (select unnest(dpb_list(given->'tables')) as table_name from request)
    left join {{ home }}._dpb_builds using (table_name)
),
relations as materialized (
    select schema_name, table_name as name, 'table' as kind, comment, sql
    from duckdb_tables() where database_name = current_database()
    union all
    select schema_name, view_name, 'view', comment, sql
    from duckdb_views() where database_name = current_database() and not internal
),
declared as (
    select port, entry->>'name' as name, entry->>'table' as table_name, entry->>'copy' as copy_name,
           if((entry->>'commit') = 'live', 'view', 'table') as copy_kind, (entry->'columns')::json[] as picks
    from (select port->>'name' as port, unnest((port->'views')::json[]) as entry
          from (select unnest((given->'ports')::json[]) as port from request))
),
-- With access_only the copies stay as they are, and a view that was never published stays so.
views as materialized (
    select declared.*,
           if(access_only, home, builds.schema_name) as source_schema,
           if(access_only, copy_name, builds.identifier) as source_name,
           dpb_list(pii.value) || dpb_list(builds.pii_columns) as pii,
           if(access_only, dpb_list(last.masked_columns), []) as still_masked,
           dpb_list(builds.marked_columns) as marked
    from declared
    cross join request
    left join builds using (table_name)
    left join (select key, value from request, json_each(given->'pii')) as pii on pii.key = declared.table_name
    left join (select port, view_name, masked_columns from {{ home }}._dpb_views) as last
        on last.port = declared.port and last.view_name = declared.name
    where not access_only or last.port is not null
),
catalog_columns as materialized (
    select lower(schema_name) as in_schema, lower(table_name) as in_table, column_name, column_index
    from duckdb_columns() where database_name = current_database()
),
source_columns as materialized (
    select port, name, column_name, column_index from views
    join catalog_columns on in_schema = lower(source_schema) and in_table = lower(source_name)
),
picked as materialized (
    select port, name, pick->>'name' as column_name, coalesce(pick->>'as', pick->>'name') as shown_as, position
    from (select port, name, unnest(picks) as pick, generate_subscripts(picks, 1) as position from views)
),
shown as materialized (
    select port, name, column_name, shown_as,
           list_contains(pii, lower(column_name)) or list_contains(still_masked, lower(shown_as)) as is_masked,
           row_number() over (partition by port, name order by old.column_index nulls last, position) as position
    from (
        select port, name, column_name, shown_as, position from picked, request where not access_only
        union all
        select source.port, source.name, coalesce(picked.column_name, source.column_name), source.column_name,
               column_index
        from source_columns as source
        cross join request
        left join picked on (picked.port, picked.name) = (source.port, source.name)
            and lower(picked.shown_as) = lower(source.column_name)
        where access_only or (source.port, source.name) not in (select (port, name) from picked)
    )
    join views using (port, name)
    left join (select in_schema, in_table, lower(column_name) as old_name, column_index from catalog_columns) as old
        on in_schema = lower(port) and in_table = lower(name) and old_name = lower(shown_as)
),
selects as (
    select port, name,
           string_agg(dpb_name(column_name) || ' as ' || dpb_name(shown_as), ', ' order by position) as copied,
           string_agg(if(is_masked, 'case when false then ' || dpb_name(shown_as) || ' end as ', '')
                      || dpb_name(shown_as), ', ' order by position) as masked,
           coalesce(list(lower(shown_as) order by position) filter (is_masked), [])::json::text as masked_columns
    from shown group by port, name
),
ours as (select relations.* from relations, request where comment = mark and not access_only),
unwanted as materialized (
    select * from ours
    where (lower(schema_name), lower(name), kind) not in (
        select (lower(port), lower(name), 'view') from declared
        union all
        select (lower(home), lower(copy_name), copy_kind) from declared, request
    )
),
-- DuckDB does not know what depends on a view, so those that might are tried once the change is made.
shrunk as (
    select schema_name as port, name from unwanted
    union
    select port, name from views
    join catalog_columns on in_schema = lower(port) and in_table = lower(name)
    where (port, name, lower(column_name)) not in (select (port, name, lower(shown_as)) from shown)
),
refusals as (
    select 'the table ' || table_name || ' has not passed its checks: it is ' || coalesce(state, 'not built')
           || coalesce(' in the run ' || builds.run_id, '') || '. Run the whole product.' as reason
    from builds, request where state is distinct from 'passed' and not access_only
    union all
    select 'the tables were built by different runs (' || string_agg(distinct builds.run_id, ', ')
           || '). Run the whole product.'
    from builds, request where not access_only
    having count(distinct builds.run_id) > 1 and bool_and(state = 'passed')
    union all
    select 'the table ' || views.table_name || ' was built as ' || database_name || '.' || source_schema || '.'
           || source_name || ', which is not in this database'
    from views join builds using (table_name), request
    where state = 'passed' and not access_only
      and (lower(database_name) <> lower(current_database())
           or (port, name) not in (select (port, name) from source_columns))
    union all
    select views.table_name || ' has no column ' || wanted || ', which ' || why
    from views
    join (select port, name, column_name as wanted, 'the view ' || port || '.' || name || ' lists' as why from picked
          union all
          select port, name, unnest(marked), 'is marked as PII. If it was renamed, move the mark.' from views
    ) using (port, name), request
    where not access_only and (port, name) in (select (port, name) from source_columns)
      and (port, name, lower(wanted)) not in (select (port, name, lower(column_name)) from source_columns)
    union all
    select 'the ' || kind || ' ' || schema_name || '.' || relations.name || ' is in the way: '
           || if(comment like 'Published by dpb %', lower(comment[1]) || comment[2:], 'dpb did not make it')
           || '. Drop or rename it, or name the view otherwise with `as`.'
    from relations, views, request
    where comment is distinct from mark
      and (lower(schema_name), lower(relations.name)) in ((lower(port), lower(views.name)), (lower(home), lower(copy_name)))
),
steps as (
    select 0 as step, null as statement, reason as failure from refusals
    union
    select 1, 'drop ' || kind || ' ' || dpb_at(schema_name, name), 'cannot drop ' || name from unwanted
    union
    select 1, 'delete from ' || dpb_at(home, '_dpb_views'), 'cannot record the publish'
    from request where not access_only
    union
    select 2, 'create schema if not exists ' || dpb_name(current_database()) || '.' || dpb_name(port),
           'cannot create the schema ' || port
    from views
    union
    select 3, 'create or replace ' || copy_kind || ' ' || dpb_at(home, copy_name)
              || ' as select ' || copied || ' from ' || dpb_from(source_schema, source_name) || '; '
              || 'comment on ' || copy_kind || ' ' || dpb_at(home, copy_name) || ' is ' || dpb_text(mark) || '; '
              || 'insert into ' || dpb_at(home, '_dpb_views') || ' by name select '
              || dpb_text(port) || ' as port, ' || dpb_text(name) || ' as view_name, '
              || dpb_text(table_name) || ' as table_name, ' || dpb_text(copy_name) || ' as copy_name, '
              || dpb_text(masked_columns) || ' as masked_columns, ' || dpb_text(run_id) || ' as run_id'
              || if(copy_kind = 'table', ', count(*) as row_count from ' || dpb_at(home, copy_name), ''),
           'cannot copy ' || table_name
    from views join selects using (port, name), request where not access_only
    union
    select 4, 'create or replace view ' || dpb_at(port, name)
              || ' as select ' || masked || ' from ' || dpb_from(home, copy_name) || '; '
              || 'comment on view ' || dpb_at(port, name) || ' is ' || dpb_text(mark)
              || if(access_only, '; update ' || dpb_at(home, '_dpb_views')
                    || ' set masked_columns = ' || dpb_text(masked_columns)
                    || ' where copy_name = ' || dpb_text(copy_name), ''),
           'cannot create the view ' || port || '.' || name
    from views join selects using (port, name), request
    union
    select 5, 'select * from ' || dpb_at(reader.schema_name, reader.name) || ' limit 0',
           'the view ' || reader.schema_name || '.' || reader.name || ' would break. Change or drop it first, '
           || 'or publish the change as a new port beside ' || shrunk.port
    from shrunk, relations as reader, request
    where reader.kind = 'view' and reader.comment is distinct from mark
      and contains(lower(reader.sql), lower(shrunk.port)) and contains(lower(reader.sql), lower(shrunk.name))
)
select statement, failure from steps where failure is not null and (step = 0 or statement is not null)
order by step, statement, failure
{%- endmacro %}
