{#
  Parts of postgres_publish: the audited copies. Rows are deleted and inserted, never swapped or truncated,
  so no reader waits, and an older snapshot keeps seeing the older rows.
#}

{% macro postgres_make_room() -%}
if with_data then
    -- One copy serves all the views of a table. A column of a new type is loaded into a slot beside the old.
    select coalesce(jsonb_agg(one), '[]') into copies from (
        select store, built, table_name, jsonb_agg(jsonb_build_object(
            'source', source, 'slot', slot, 'type', type, 'masked', masked,
            'is_missing', store_id is not null and slot not in (
                select attname from pg_attribute where attrelid = store_id)
        ) order by number) as columns
        from (
            select distinct store, built, table_name, source, masked, c.stored_type || c.collate_clause as type, store_id,
                   (select attnum from pg_attribute where attrelid = built and attname = source) as number,
                   case when old.type || old.collate_clause <> c.stored_type || c.collate_clause
                        then '_dpb_' || md5(source || c.stored_type || c.collate_clause) else source end as slot
            from {{ dpb.postgres_views() | indent(17) }}
            cross join {{ dpb.postgres_view_columns() | indent(23) }}
            cross join lateral (select to_regclass(quote_ident(home) || '.' || quote_ident(store))::oid as store_id) as s
            left join lateral ({{ dpb.postgres_columns('store_id') | indent(16) }} and attname = source) as old on true
            where store is not null
        ) as stored
        group by store, built, table_name
    ) as one;

    -- With a short lock_timeout, autovacuum would never give way.
    for item in select oid::regclass as store from pg_class where oid = any (ours) and relkind = 'r' order by oid loop
        execute format('lock table %s in share update exclusive mode', item.store);
    end loop;

    -- These lock readers out, so they are a short transaction of their own, before the long load.
    select coalesce(array_agg(statement), array[]::text[]), array_agg(locks) into ddl, to_lock from (
        select format('alter table %I.%I add column %I %s', home, store, slot, type) as statement,
               to_regclass(format('%I.%I', home, store))::oid as locks
        from jsonb_to_recordset(copies) as copy (store text, columns jsonb),
             jsonb_to_recordset(columns) as s (slot text, type text, is_missing boolean)
        where is_missing
        union all
        select format('alter table %s owner to current_user', oid::regclass), oid from pg_class
        where (request->>'take_over')::boolean and pg_get_userbyid(relowner) <> current_user and (oid = any (ours)
              or relnamespace = to_regnamespace(quote_ident(home)) and relname like '\_dpb\_%' and relkind = 'r')
        union all
        select format('alter schema %I owner to current_user', nspname), null from pg_namespace
        where (request->>'take_over')::boolean and pg_get_userbyid(nspowner) <> current_user
          and (nspname = home or oid in (select relnamespace from pg_class where oid = any (ours)))
    ) as early;
    is_early := ddl <> array[]::text[];
end if;
{%- endmacro %}


{% macro postgres_load_copies(home) -%}
declare
    copy record;
    loaded bigint;
    is_stale boolean;  -- its statistics
    watermark jsonb;
begin
    for copy in
        select format('%I.%I', home, store) as store, store as store_name, built::regclass as built, columns,
               lists.*, materialized, unique_key, last.*
        from jsonb_to_recordset(copies) as one (store text, built oid, table_name text, columns jsonb)
        join {{ home }}._dpb_builds using (table_name)
        cross join lateral (
            select string_agg(quote_ident(slot), ', ') as slots,
                   string_agg(format('%I::%s as %1$I', source, type), ', ') as sources
            from jsonb_to_recordset(columns) as s (source text, slot text, type text)
        ) as lists
        cross join lateral (
            select max(row_count) as old_rows, max(recorded.watermark)::jsonb as old_watermark
            from {{ home }}._dpb_views as recorded where table_name = one.table_name
        ) as last
    loop
        -- Any row that this copy will miss has this transaction id or a later one, while the table is the same.
        select jsonb_build_object('since', txid_snapshot_xmin(txid_current_snapshot()), 'table', concat_ws(' ',
            oid, relfilenode, copy.slots,
            array(select (attnum, attname) from pg_attribute where attrelid = pg_class.oid order by attnum)))
        into watermark
        from pg_class where oid = copy.built and relkind = 'r' and not relhassubclass;

        loaded := null;
        is_stale := true;
        perform set_config('search_path', current_setting('dpb.search_path'), true);  -- a view's functions may need it
        if to_regclass(copy.store) is null then
            execute format('create table %s as select %s from %s', copy.store, copy.sources, copy.built);
            get diagnostics loaded = row_count;
            execute format('comment on table %s is %L; analyze %1$s', copy.store, mark);
            is_stale := false;
        elsif not exists (select from {{ dpb.postgres_views() | indent(38) }}
                          where store = copy.store_name and unchanged_since is null)
              and not exists (select from jsonb_array_elements(copy.columns) as s where s->>'slot' <> s->>'source') then
            select copy.old_rows, copy.old_watermark, false into loaded, watermark, is_stale;
        elsif copy.materialized in ('incremental', 'snapshot') and watermark->'table' = copy.old_watermark->'table'
              and txid_current() - (copy.old_watermark->>'since')::bigint between 0 and 2e9 then
            {{ dpb.postgres_load_difference() | indent(12) }}
        end if;
        if loaded is null then
            execute format('delete from %s', copy.store);
            execute format('insert into %s (%s) select %s from %s', copy.store, copy.slots, copy.sources, copy.built);
            get diagnostics loaded = row_count;
        end if;
        perform set_config('search_path', 'pg_catalog', true);
        loads := loads || jsonb_build_object(copy.store_name, jsonb_build_object('rows', loaded, 'watermark', watermark));
        {{ dpb.postgres_copy_indexes() | indent(8) }}
        -- Without `truncate false`, a vacuum waits behind readers.
        afterwards := afterwards || format('vacuum (truncate false, analyze %s) %s', is_stale::text, copy.store);
    end loop;
end;
{%- endmacro %}


{#
  Replaces the rows of each key that was written since the last copy, then removes those of keys that are gone.
  All other rows are as they were copied, so if the counts then agree, the tables do. If not, `loaded` stays null.
#}
{% macro postgres_load_difference() -%}
declare
    keys text;
    same_key text;
    is_new text := format('age(xmin) <= age(%L::xid)', (copy.old_watermark->>'since')::bigint % 4294967296);
    written record;
    touched text;
    places tid[];
    total bigint := copy.old_rows;
    affected bigint;
begin
    select string_agg(quote_ident(source), ', '), string_agg(format('new.%I = old.%1$I', source), ' and ')
    into keys, same_key
    from regexp_split_to_table(case copy.materialized when 'snapshot' then 'dbt_scd_id' else copy.unique_key end, ',') as key
    left join jsonb_to_recordset(copy.columns) as s (source text) on lower(source) = lower(btrim(key, ' []"\'))
    having bool_and(source is not null);

    if keys is not null then
        execute format('lock table %s in share mode', copy.built);  -- rows are found again by where they lie
        execute format('select count(*) as total, array_agg(ctid) filter (where %s) as places, '
                       'count(*) filter (where %1$s and not row(%s) is not null) as keyless from %s',
                       is_new, keys, copy.built) into written;
        if written.keyless = 0 and coalesce(cardinality(written.places), 0) <= written.total / 4 then
            -- Found first and written after, since only a plain select is run in parallel.
            touched := format('select array_agg(ctid) from (select ctid from %%s where (%s) in '
                              '(select %1$s from %s where ctid = any ($1)) offset 0) as found',
                              replace(keys, '%', '%%'), replace(copy.built::text, '%', '%%'));
            execute format(touched, copy.store) into places using written.places;
            execute format('delete from %s where ctid = any ($1)', copy.store) using places;
            get diagnostics affected = row_count;
            total := total - affected;
            execute format(touched, copy.built) into places using written.places;
            execute format('insert into %s (%s) select %s from %s where ctid = any ($1)',
                           copy.store, copy.slots, copy.sources, copy.built) using places;
            get diagnostics affected = row_count;
            total := total + affected;
            is_stale := affected > written.total / 10;
            if total <> written.total then
                execute format('delete from %s as old where row(%s) is not null '
                               'and not exists (select from %s as new where %s)', copy.store, keys, copy.built, same_key);
                get diagnostics affected = row_count;
                total := total - affected;
            end if;
            loaded := case when total = written.total then total end;
            is_stale := is_stale or loaded is null;
        end if;
    end if;
exception when undefined_function or program_limit_exceeded or insufficient_privilege then
    loaded := null;
end;
{%- endmacro %}


{# Whether a row of pg_attribute is in a row of pg_index: as a key, in an expression, or in its `where`. #}
{% macro postgres_is_indexed() -%}
attnum in (select refobjsubid from pg_depend where classid = 'pg_class'::regclass and objid = indexrelid
           and refobjid = indrelid union all select unnest(indkey))
{%- endmacro %}


{% macro postgres_copy_indexes() -%}
-- Those of the built table, but on no PII, and never unique: a stale one would refuse rows, and print them.
for item in
    with wanted as (
        select distinct '_index_' || md5(copy.store || definition) as name, definition, is_ready
        from pg_index
        cross join regexp_replace(substr(pg_get_indexdef(indexrelid),
            strpos(pg_get_indexdef(indexrelid), indrelid::regclass || ' USING ') + length(indrelid::regclass::text)),
            ' NULLS NOT DISTINCT', '') as definition
        cross join lateral (
            select bool_and(source is not null and not masked) as is_allowed, bool_and(slot = source) as is_ready
            from pg_attribute left join jsonb_to_recordset(copy.columns) as s (source text, slot text, masked boolean)
                on source = attname
            where attrelid = indrelid and {{ dpb.postgres_is_indexed() | indent(12) }}
        ) as covered
        where indrelid = copy.built and indisvalid and is_allowed and concat(indexprs, indpred) !~ ':varattno 0 '
    ),
    present as (
        select relname::text as name from pg_index join pg_class on pg_class.oid = indexrelid
        where indrelid = copy.store::regclass and relname like '\_index\_%'
    )
    select * from (select name, true as is_present from present) as present full join wanted using (name)
loop
    if item.definition is null then  -- dropping waits for readers, so it is only tried
        afterwards := afterwards || format('do %L', format(
            'begin set local lock_timeout = 1; drop index if exists %I.%I; '
            'exception when lock_not_available then null; end', home, item.name));
    elsif not item.is_ready then
        afterwards := afterwards || format('create index if not exists %I on %s%s', item.name, copy.store, item.definition);
    elsif item.is_present is null then
        execute format('create index %I on %s%s', item.name, copy.store, item.definition);
    end if;
end loop;
{%- endmacro %}
