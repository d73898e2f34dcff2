{# Parts of postgres_publish: the changes that need a lock for which readers would wait. #}

{% macro postgres_plan_changes() -%}
-- A view's comment holds a digest of what was asked for and what Postgres made of it.
with wanted as (
    select side.*, to_regclass(side.relation)::oid as existing,
           case layer when 2 then chr(10) || 'Masked: ' || masked else '' end as remark
    from {{ dpb.postgres_views() | indent(9) }}
    cross join lateral (
        select string_agg(format('%I%s as %I', source, case when is_domain then '::' || type || collate_clause end, c.name),
                          ', ' order by position) as copied,
               string_agg(case when not masked then quote_ident(c.name) else format(
                   case when is_domain then {{ dpb.sql_text(dpb.postgres_mask('%1$I', '%2$s', true, '%3$L')) }}
                        else {{ dpb.sql_text(dpb.postgres_mask('%1$I', '%2$s', false, '%3$L')) }}
                   end || ' as %1$I', c.name, type, pii_readers) end, ', ' order by position) as masking,
               string_agg(format('%I %s%s,', c.name, type, collate_clause), '' order by position) as shape,
               coalesce(jsonb_agg(c.name order by position) filter (where masked), '[]') as masked
        from {{ dpb.postgres_view_columns() | indent(13) }}
    ) as lists
    cross join lateral (values
        (1, format('%I.%I', home, copy_name), shape, format('select %s from %s', copied,
            coalesce(quote_ident(home) || '.' || quote_ident(store), built::regclass::text))),
        (2, format('%I.%I', port, v.name), shape, format('select %s from %I.%I', masking, home, copy_name))
    ) as side (layer, relation, shape, query)
    where with_data or layer = 2
),
compared as (
    -- `create or replace` can only append columns.
    select wanted.*, not starts_with(shape, coalesce((
        select string_agg(format('%I %s%s,', name, type, collate_clause), '' order by attnum)
        from ({{ dpb.postgres_columns('existing') | indent(14) }}) as c
    ), '')) as is_dropped
    from wanted
)
select coalesce(jsonb_agg(one), '[]') into changed from (
    select layer, relation, existing, shape, query, remark, is_dropped from compared
    where existing is null
       or {{ dpb.postgres_comment_of('existing') }} is distinct from {{ dpb.postgres_view_comment('existing') }}
    union all
    select case when relnamespace = to_regnamespace(quote_ident(home)) then 1 else 2 end,
           oid::regclass::text, oid, null, null, null, true
    from pg_class
    where with_data and oid = any (ours) and relkind = 'v' and not exists (select from wanted where existing = oid)
) as one;

refusals := array(
    select distinct format(
        '%s%s reads %s, which this publish must drop or change the columns of. Change or drop it first, '
        'or leave this port as it is and publish the change as a new one.',
        'the ' || pg_describe_object('pg_class'::regclass, ev_class, 0),
        (select ' of the product ' || min(consumer.key)
         from jsonb_array_elements(request->'ports') as port, jsonb_each(port->'consumer_views') as consumer
         where consumer.value ? relname),
        relation)
    from {{ dpb.postgres_changed() | indent(9) }}
    join pg_depend on refobjid = existing and refclassid = 'pg_class'::regclass and classid = 'pg_rewrite'::regclass
    join pg_rewrite on pg_rewrite.oid = objid
    join pg_class on pg_class.oid = ev_class
    where is_dropped and ev_class <> all (ours)
);
{%- endmacro %}


{% macro postgres_changed() -%}
jsonb_to_recordset(changed) as change (layer int, relation text, existing oid, shape text, query text,
                                       remark text, is_dropped boolean)
{%- endmacro %}


{# But for its last line, which changes with the rows. #}
{% macro postgres_comment_of(view) -%}
split_part(obj_description({{ view }}, 'pg_class'), chr(10) || 'Version: ', 1)
{%- endmacro %}


{% macro postgres_view_comment(view) -%}
mark || remark || chr(10) || md5(shape || query || pg_get_viewdef({{ view }}))
{%- endmacro %}


{% macro postgres_plan_ddl() -%}
for item in
    select distinct port from {{ dpb.postgres_views() | indent(30) }}
    where to_regnamespace(quote_ident(port)) is null
loop
    execute format('create schema %I; comment on schema %1$I is %L', item.port, mark);
end loop;

with stores as (
    select distinct to_regclass(quote_ident(home) || '.' || quote_ident(store))::oid as store_id
    from {{ dpb.postgres_views() | indent(9) }} where store is not null
),
stored as (
    select to_regclass(format('%I.%I', home, store))::oid as store_id, s.*
    from jsonb_to_recordset(copies) as copy (store text, columns jsonb),
         jsonb_to_recordset(columns) as s (source text, slot text)
),
-- An index on PII would show a plain reader the rows in its order.
pii_indexes as (
    select distinct indexrelid, indrelid, to_regclass(format('%I.%I', port, v.name))::oid as view_id
    from {{ dpb.postgres_views() | indent(9) }}
    cross join {{ dpb.postgres_view_columns() | indent(15) }}
    join pg_index on indrelid = to_regclass(quote_ident(home) || '.' || quote_ident(store))
    join pg_attribute on attrelid = indrelid and {{ dpb.postgres_is_indexed() }}
    where masked and (attname = source or lower(attname::text collate "default") = folded)
),
steps as (
    select 1 as step, -layer as place, existing as locks, format('drop view %s', relation) as statement
    from {{ dpb.postgres_changed() | indent(9) }} where is_dropped
    union all
    select distinct 2, 0, indrelid, format('drop index %s', indexrelid::regclass) from pii_indexes
    union all
    select 3, 0, store_id, format('alter table %s rename %I to %I; alter table %1$s rename %4$I to %2$I',
                                  store_id::regclass, source, slot || '_old', slot)
    from stored where slot <> source
    union all
    select 4, layer, existing, format('create or replace view %s as %s', relation, query)
    from {{ dpb.postgres_changed() | indent(9) }} where query is not null
    union all
    select 5, 0, store_id, format('alter table %s drop column %I', store_id::regclass, slot || '_old')
    from stored where slot <> source
    union all
    -- A column that no view shows any more is empty, and can wait for a publish that locks anyway.
    select 5, 0, store_id, format('alter table %s drop column %I', store_id::regclass, attname)
    from stores join pg_attribute on attrelid = store_id and attnum > 0 and not attisdropped
    where with_data and changed <> '[]'
      and not exists (select from stored where stored.store_id = stores.store_id and attname in (source, slot))
    union all
    select 6, 0, oid, format('drop table %s', oid::regclass) from pg_class
    where with_data and oid = any (ours) and relkind = 'r' and oid not in (select store_id from stores)
)
select coalesce(array_agg(statement order by step, place), array[]::text[]),
       array_agg(distinct locks) filter (where locks is not null),
       array_remove(array(select view_id from pii_indexes union select locks from steps where step = 4), null)
into ddl, to_lock, closed
from steps;
{%- endmacro %}


{% macro postgres_run_ddl() -%}
-- Readers queue behind a lock that waits, so each try gives up soon, and long before one could deadlock.
declare
    patience interval := case when only_restrict then '3 s' else (request->>'patience')::float * interval '1 s' end;
    started timestamptz := clock_timestamp();
    deadline timestamptz;
    statement text;
    blockers text;
begin
    while ddl <> array[]::text[] loop
        begin
            deadline := clock_timestamp() + least('400 ms', interval '100 ms' + (clock_timestamp() - started) / 50);
            -- Views first, as readers take them. Unlike `lock`, this takes the view alone.
            foreach statement in array array(
                select format('alter view %s reset (security_barrier)', oid::regclass) from pg_class
                where oid = any (to_lock) and relkind = 'v'
                order by relnamespace = to_regnamespace(quote_ident(home)), random()
            ) || ddl loop
                perform set_config('lock_timeout',
                    greatest(1, 1000 * extract(epoch from deadline - clock_timestamp()))::int::text, true);
                execute statement;
            end loop;
            exit;
        exception when lock_not_available or deadlock_detected then
            if clock_timestamp() - started > patience then
                perform pg_stat_clear_snapshot();
                select string_agg(distinct format('process %s (%s) holds %s', pid,
                                  concat_ws(', ', usename, nullif(application_name, '')), relation::regclass), '; ')
                into blockers
                from pg_locks join pg_stat_activity using (pid)
                where relation = any (to_lock) and granted and pid <> pg_backend_pid() and datname = current_database();
                blockers := format('an open transaction blocks a change to the views: %s. Let it end, or end it with '
                                   'pg_terminate_backend, and run again.', coalesce(blockers, 'it has just ended'));
                if not only_restrict then
                    raise '%', blockers;
                end if;
                warnings := warnings || format('%s could not be masked, and no one can read them until they are: %s',
                    (select string_agg(one::regclass::text, ', ') from unnest(closed) as one), blockers);
                changed := null;
                exit;
            end if;
            perform pg_sleep(0.05 + random() / 4);
        end;
    end loop;
    perform set_config('lock_timeout', '0', true);

    if changed is not null and not is_early then
        closed := array[]::oid[];
        for item in select * from {{ dpb.postgres_changed() | indent(34) }} where query is not null loop
            execute format('comment on view %s is %L', item.relation, (
                select {{ dpb.postgres_view_comment('relation::regclass') }}
                from (select item.relation, item.shape, item.query, item.remark) as made));
        end loop;
    end if;
end;
{%- endmacro %}
