{# Parts of postgres_publish: what the views should be, and what forbids it. #}

{% macro postgres_store_name() -%}
'_copy_' || case when octet_length(table_name) <= 57 then table_name else md5(table_name) end
{%- endmacro %}


{# The relation of a row of _dpb_builds. #}
{% macro postgres_built() -%}
case when database_name = current_database() then to_regclass(quote_ident(schema_name) || '.' || quote_ident(identifier))::oid end
{%- endmacro %}


{% macro postgres_plan_declared(home) -%}
-- The views that the product declares, over the tables as they were built.
declare
    -- In the C locale, lower() knows only ASCII. A letter at a time, as the marks were folded.
    folding text := coalesce((select quote_ident(collname) from pg_collation where collname = 'und-x-icu'
                              and getdatabaseencoding() = 'UTF8'), '"default"');
    folded_names jsonb;
begin
    execute format($folding$
        select jsonb_object_agg(attname, (select string_agg(left(lower(letter collate %s), 1), '')
                                          from unnest(string_to_array(attname::text, null)) as letter))
        from (select distinct attname from pg_attribute where attrelid = any ($1) and attnum > 0) as names
    $folding$, folding)
    into folded_names
    using array(select {{ dpb.postgres_built() }} from {{ home }}._dpb_builds where state = 'passed');

    with declared as (
        select given->>'name' as port, entry->>'name' as name, table_name, entry->>'copy' as copy_name,
               case when entry->>'commit' = 'copy' then {{ dpb.postgres_store_name() }} end as store,
               {{ dpb.postgres_built() }} as built,
               concat_ws('.', database_name, schema_name, identifier) as built_as,
               array(select jsonb_array_elements_text(given->'pii_readers') order by 1) as pii_readers,
               entry->>'version' as version, coalesce(entry->>'warnings', '[]') as broken_rules,
               (select recorded.run_id from {{ home }}._dpb_views as recorded
                where (recorded.port, view_name, recorded.version) = (given->>'name', entry->>'name', entry->>'version')
                  and request->>'keep_unchanged' = 'true') as unchanged_since,
               entry->'columns' as picks, (request->'tables'->table_name) || pii_columns::jsonb as pii
        from jsonb_array_elements(request->'ports') as given
        cross join jsonb_array_elements(given->'views') as entry
        join {{ home }}._dpb_builds on table_name = entry->>'table'
    ),
    built_columns as (
        select port, declared.name as view_name, c.*, folded_names->>c.name as folded
        from declared, lateral ({{ dpb.postgres_columns('built') | indent(12) }}) as c
    ),
    picked as (
        select port, name as view_name, pick->>'name' as wanted, coalesce(pick->>'as', pick->>'name') as shown_as, number
        from declared, jsonb_array_elements(picks) with ordinality as picks (pick, number)
    ),
    shown as (
        select port, view_name, name as source, name as shown_as, attnum as number from built_columns
        where (port, view_name) in (select port, name from declared where picks is null)
        union all
        (select distinct on (port, view_name, number) port, view_name, name,
                case when shown_as = wanted then name else shown_as end, number
         from picked join built_columns using (port, view_name) where lower(name) = lower(wanted)
         order by port, view_name, number, name <> wanted)
    ),
    view_columns as (
        select shown.port, shown.view_name, jsonb_agg(jsonb_build_object(
            -- New columns go after those that the view has.
            'position', coalesce(old.attnum, 2000 + number), 'name', shown_as, 'source', source, 'folded', folded,
            'type', type, 'stored_type', stored_type, 'collate_clause', collate_clause, 'is_domain', is_domain, 'masked', pii ? folded
        )) as columns
        from shown
        join built_columns as b on (b.port, b.view_name, b.name) = (shown.port, shown.view_name, source)
        join declared on (declared.port, declared.name) = (shown.port, shown.view_name)
        left join pg_attribute as old on old.attname = shown_as
            and old.attrelid = to_regclass(format('%I.%I', shown.port, shown.view_name))
        group by shown.port, shown.view_name
    )
    select (select jsonb_agg(to_jsonb(declared) || jsonb_build_object('columns', columns))
            from declared left join view_columns on (view_columns.port, view_name) = (declared.port, name)),
           array(select format('the table %s was built as %s, which is not in this database', table_name, built_as)
                 from declared where built is null
                 union
                 select format('%s has no column %s, which the view %s.%s lists', table_name, wanted, picked.port, name)
                 from picked join declared on (declared.port, name) = (picked.port, view_name)
                 where built is not null and (picked.port, view_name, number) not in (select port, view_name, number from shown)
                 union
                 select format('%s has no column %s, which is marked as PII. If it was renamed, move the mark.', table_name, one)
                 from {{ home }}._dpb_builds
                 cross join jsonb_array_elements_text(marked_columns::jsonb) as one
                 join pg_attribute on attrelid = {{ dpb.postgres_built() }} and attnum > 0 and not attisdropped
                 where request->'tables' ? table_name
                 group by table_name, one
                 having not bool_or(split_part(folded_names->>attname, '.', 1) = split_part(one, '.', 1))
                 union
                 select format('the table %s was replaced after it passed its checks. Run the whole product.', table_name)
                 from {{ home }}._dpb_builds as build
                 join pg_type on typrelid = {{ dpb.postgres_built() }}
                 where request->'tables' ? table_name and age(pg_type.xmin) between 0 and age(build.xmin) - 1
                 union
                 select format('%s.%s has the row type of a table, and dbt would drop the port with that table; '
                               'convert it with to_jsonb', table_name, source)
                 from shown
                 join declared on (declared.port, name) = (shown.port, view_name) and store is not null
                 join pg_attribute on attrelid = built and attname = source
                 join pg_type on atttypid in (pg_type.oid, typarray)
                 join pg_class on pg_class.oid = typrelid and relkind <> 'c'
                 union
                 select format('the name %s is longer than the 63 bytes that Postgres keeps', one)
                 from declared, unnest(array[port, name]) as one where octet_length(one) > 63)
    into views, refusals;
end;
{%- endmacro %}


{% macro postgres_plan_published(home) -%}
-- The views that are there, which only gain masks. One that shows more than the YAML now does gains no reader.
select coalesce(jsonb_agg(jsonb_build_object(
    'port', recorded.port, 'name', view_name, 'table_name', table_name, 'copy_name', copy_name,
    'store', {{ dpb.postgres_store_name() }},
    'is_frozen', is_frozen,
    'pii_readers', array(
        select reader
        from jsonb_array_elements(request->'ports') as given, jsonb_array_elements_text(given->'pii_readers') as reader
        where given->>'name' = recorded.port and (pii_readers::jsonb ? reader or not is_frozen) order by 1
    ),
    'columns', (
        select jsonb_agg(to_jsonb(c) || jsonb_build_object(
            'position', attnum, 'source', entry->>'from', 'folded', entry->>'from',
            'masked', (entry->>'masked')::boolean or coalesce(request->'tables'->table_name, '[]') ? (entry->>'from')
                      or coalesce(pii_columns, '[]')::jsonb ? (entry->>'from')
        ))
        from jsonb_array_elements(view_columns::jsonb) as entry
        join ({{ dpb.postgres_columns("to_regclass(format('%I.%I', recorded.port, view_name))") | indent(14) }}) as c
            on c.name = entry->>'name'
    )
)), '[]')
into views
from {{ home }}._dpb_views as recorded
left join {{ home }}._dpb_builds using (table_name)
cross join lateral (
    select only_restrict or not exists (
        select from jsonb_array_elements(request->'ports') as given, jsonb_array_elements(given->'views') as entry
        where (given->>'name', entry->>'name', entry->>'table') = (recorded.port, view_name, table_name)
          and (entry->'columns' is null
               or array(select lower(coalesce(one->>'as', one->>'name')) from jsonb_array_elements(entry->'columns') as one)
                  @> array(select lower(one->>'name') from jsonb_array_elements(view_columns::jsonb) as one))
    ) as is_frozen
) as declared
where to_regclass(format('%I.%I', recorded.port, view_name))::oid = any (ours);
{%- endmacro %}


{% macro postgres_refuse() -%}
refusals := refusals || array(
    select format('these roles do not exist: %s. dpb creates none: have them created, or take them out of the YAML.',
                  string_agg(distinct role, ', '))
    from jsonb_array_elements(request->'ports') as port
    cross join unnest(array['readers', 'pii_readers', 'unmasked_roles']) as list
    cross join jsonb_array_elements_text(port->list) as role
    where not only_restrict and role not in (select rolname::text from pg_roles)
    having count(*) > 0
    union
    select format('the %s is in the way: %s. Drop or rename it, or name the view otherwise with `as`.',
                  pg_describe_object('pg_class'::regclass, relation, 0),
                  coalesce('it was p' || substring(obj_description(relation, 'pg_class') from '^P(ublished by dpb [^\n]*)'),
                           'dpb did not make it'))
    from {{ dpb.postgres_views() | indent(9) }}
    join pg_class on (relnamespace, relname) in (
        (to_regnamespace(quote_ident(port)), v.name),
        (to_regnamespace(quote_ident(home)), copy_name), (to_regnamespace(quote_ident(home)), store))
    cross join lateral (select pg_class.oid as relation) as named
    where with_data and relation <> all (ours)
    union
    -- dpb decides who may use a port's schema, so it cannot share one that holds what others may use.
    select format('the schema %s is in the way: %s.', nspname, case
        when remark <> mark and remark like 'Published by dpb %' then
            'it was p' || substr(remark, 2) || '. Run that product without the port first, or drop the schema'
        when pg_has_role(nspowner, 'USAGE') then 'dpb did not make it, and other roles use it. Name the port otherwise'
        else format('it belongs to %s. Name the port otherwise', nspowner::regrole) end)
    from jsonb_array_elements(request->'ports') as port
    join pg_namespace on nspname = port->>'name'
    cross join obj_description(pg_namespace.oid, 'pg_namespace') as remark
    where with_data and (not pg_has_role(nspowner, 'USAGE') or (
        remark is distinct from mark
        and not exists (select from pg_class where relnamespace = pg_namespace.oid and pg_class.oid = any (ours))
        and exists (
            select from pg_depend left join pg_class on pg_class.oid = objid and classid = 'pg_class'::regclass
            where refclassid = 'pg_namespace'::regclass and refobjid = pg_namespace.oid and deptype = 'n'
              and (pg_class.oid is null or exists (select from aclexplode(nspacl) where grantee <> nspowner)
                   or exists (select from aclexplode(relacl) where grantee <> relowner)))))
);
{%- endmacro %}
