{#
  Publishes, or returns why not: see docs/architecture.md. A port's view masks an unmasked view in `home`,
  which reads an audited copy beside it or, if it is live, the built table.
#}
{% macro postgres_publish(home, input) -%}
select set_config('dpb.request', {{ input }}, true),
       set_config('dpb.search_path', current_setting('search_path'), true);
select set_config('search_path', 'pg_catalog', true),  -- so that every name is printed in full
       set_config('lock_timeout', '0', true),
       set_config('jit', 'off', true);
do $dpb$
#variable_conflict use_column
declare
    request jsonb := current_setting('dpb.request');
    home text := request->>'home';
    with_data boolean := request->>'mode' = 'publish';
    only_restrict boolean := request->>'mode' = 'restrict';
    mark text := '{{ dpb.mark() }}' || (request->>'product');

    ours oid[];                  -- the views and copies that bear the mark
    views jsonb;                 -- as they should be
    copies jsonb := '[]';
    loads jsonb := jsonb_build_object();  -- by copy: its rows and watermark
    changed jsonb;               -- the views whose definition is not as it should be
    closed oid[] := array[]::oid[];  -- those that could not be masked
    to_lock oid[];
    ddl text[] := array[]::text[];   -- what has to wait for readers
    is_early boolean := false;   -- whether that is only to make room in the copies

    refusals text[] := array[]::text[];
    warnings text[] := array[]::text[];
    afterwards text[] := array[]::text[];
    item record;
    detail text;
begin
    <<attempt>>
    begin
        {{ dpb.postgres_find_ours() | indent(8) }}
        if with_data then
            {{ dpb.postgres_plan_declared(home) | indent(12) }}
        else
            {{ dpb.postgres_plan_published(home) | indent(12) }}
        end if;
        {{ dpb.postgres_refuse() | indent(8) }}
        exit attempt when refusals <> array[]::text[];
        {{ dpb.postgres_plan_changes() | indent(8) }}
        exit attempt when refusals <> array[]::text[];

        {{ dpb.postgres_make_room() | indent(8) }}
        if not is_early then
            {{ dpb.postgres_load_copies(home) | indent(12) }}
            {{ dpb.postgres_plan_ddl() | indent(12) }}
        end if;
        {{ dpb.postgres_run_ddl() | indent(8) }}
        exit attempt when is_early;

        {{ dpb.postgres_find_ours() | indent(8) }}
        {{ dpb.postgres_grant(home) | indent(8) }}
        {{ dpb.postgres_record(home) | indent(8) }}
    exception when others then  -- and all of the attempt is undone
        get stacked diagnostics detail = pg_exception_detail;
        refusals := refusals || concat_ws('. ', sqlerrm, nullif(detail, ''), case when sqlerrm like 'index row %' then
            format('If the table has lost that index, drop those of its copy in %s, and run again', home) end);
    end;

    perform set_config('dpb.report', coalesce(jsonb_agg(jsonb_build_array(kind, text)), '[]')::text, true)
    from (
        select 'refusal' as kind, unnest(refusals) as text
        union all select 'warning', unnest(warnings)
        union all select 'afterwards', unnest(afterwards)
        union all select 'again', '' where is_early
    ) as report;
end
$dpb$;
select entry->>0, entry->>1, null from jsonb_array_elements(current_setting('dpb.report')::jsonb) as entry
{%- endmacro %}


{% macro postgres_find_ours() -%}
ours := array(
    select objoid from pg_description
    where classoid = 'pg_class'::regclass and objsubid = 0 and split_part(description, chr(10), 1) = mark
);
{%- endmacro %}


{# The rows of `views`, and of a view's columns. #}
{% macro postgres_views() -%}
jsonb_to_recordset(views) as v (port text, name text, table_name text, copy_name text, store text, built oid,
                                columns jsonb, pii_readers text[], is_frozen boolean,
                                version text, broken_rules text, unchanged_since text)
{%- endmacro %}

{% macro postgres_view_columns() -%}
jsonb_to_recordset(v.columns) as c (position int, name text, source text, folded text, type text,
                                    stored_type text, collate_clause text, is_domain boolean, masked boolean)
{%- endmacro %}


{% macro postgres_record(home) -%}
if with_data then
    delete from {{ home }}._dpb_views;
    insert into {{ home }}._dpb_views
        (port, view_name, table_name, copy_name, view_columns, pii_readers, row_count, watermark, version, warnings,
         run_id)
    select port, name, table_name, copy_name, '[]', '[]', (loads->store->>'rows')::bigint,
           loads->store->>'watermark', version, broken_rules, coalesce(unchanged_since, request->>'run_id')
    from {{ dpb.postgres_views() | indent(9) }};
    -- Where a consumer's role can read it.
    for item in
        select relation, {{ dpb.postgres_comment_of('relation') }} || coalesce(chr(10) || 'Version: ' || version, '') as comment
        from {{ dpb.postgres_views() | indent(13) }}, to_regclass(format('%I.%I', port, v.name)) as relation
    loop
        execute format('comment on view %s is %L', item.relation, item.comment);
    end loop;
end if;
update {{ home }}._dpb_views as recorded
set pii_readers = to_jsonb(v.pii_readers)::text, view_columns = (
    select jsonb_agg(jsonb_build_object('name', c.name, 'from', folded, 'masked', masked) order by position)::text
    from {{ dpb.postgres_view_columns() | indent(9) }}
)
from {{ dpb.postgres_views() | indent(5) }}
where (recorded.port, recorded.view_name) = (v.port, v.name);
{%- endmacro %}
