{# Part of postgres_publish. Neither a grant nor a revocation waits for a reader. #}

{% macro postgres_grant(home) -%}
for item in
    with roles as (
        select port->>'name' as port, pg_roles.oid as role, list = 'unmasked_roles' as is_unmasked
        from jsonb_array_elements(request->'ports') as port
        cross join unnest(array['readers', 'pii_readers', 'unmasked_roles']) as list
        cross join jsonb_array_elements_text(port->list) as name
        join pg_roles on rolname = name
    ),
    objects as (
        select 'table ' || oid::regclass as object, 'SELECT' as privilege, relowner as owner, relacl as acl,
               array(select (aclexplode(attacl)).grantee from pg_attribute where attrelid = pg_class.oid) as by_column
        from pg_class
        where oid = any (ours) or relnamespace = to_regnamespace(quote_ident(home)) and relkind = 'r'
                                  and relname in ('_dpb_builds', '_dpb_views', '_dpb_publisher')
        union all
        select 'schema ' || quote_ident(nspname), 'USAGE', nspowner, nspacl, array[]::oid[] from pg_namespace
        where nspname = home or oid in (select relnamespace from pg_class where oid = any (ours))
           or nspname in (select port from {{ home }}._dpb_views)
    ),
    wanted as (
        select object, role, is_frozen is not true as may_gain from roles
        join {{ dpb.postgres_views() | indent(13) }} using (port)
        cross join lateral (values
            ('schema ' || quote_ident(port), true),
            (format('table %I.%I', port, v.name), to_regclass(format('%I.%I', port, v.name))::oid <> all (closed)),
            ('schema ' || quote_ident(home), is_unmasked),
            (format('table %I.%I', home, copy_name), is_unmasked)
        ) as each (object, is_granted)
        where is_granted
    ),
    held as (
        select object, grantee as role, bool_and(privilege_type = privilege and not is_grantable and grantor = owner) as is_plain
        from objects, aclexplode(acl) where grantee <> owner group by object, grantee
        union all
        select object, unnest(by_column), false from objects
    ),
    settled as (select object, role, bool_and(is_plain) as is_plain from held group by object, role)
    select object, privilege, case role when 0 then 'public' else role::regrole::text end as role,
           is_plain is not null as is_held, is_wanted, may_gain
    from settled
    full join (select object, role, true as is_wanted, bool_or(may_gain) as may_gain from wanted group by 1, 2) as wanted
        using (object, role)
    join objects using (object)
    where role <> owner and (is_plain and is_wanted) is not true
    order by is_wanted nulls first
loop
    if item.is_held then  -- this cascade reaches only the grants that the role passed on
        execute format('revoke all on %s from %s cascade', item.object, item.role);
    end if;
    if item.is_wanted and (item.is_held or item.may_gain) then
        execute format('grant %s on %s to %s', item.privilege, item.object, item.role);
    elsif item.is_wanted and not only_restrict then
        warnings := warnings || format('%s gets no grant on the %s until the next publish: it shows more than the '
                                       'YAML does', item.role, item.object);
    end if;
end loop;

warnings := warnings || array(
    select format('%s can read the PII of %s in %s, where it was built. That table is not dpb''s to guard.',
                  string_agg(distinct rolname, ', '), table_name, built::regclass)
    from {{ dpb.postgres_views() | indent(9) }}
    join pg_class on pg_class.oid = built
    join pg_roles on not rolsuper and rolname !~ '^pg_' and not pg_has_role(pg_roles.oid, relowner, 'USAGE')
        and has_schema_privilege(pg_roles.oid, relnamespace, 'USAGE') and has_any_column_privilege(pg_roles.oid, built, 'SELECT')
    join {{ home }}._dpb_builds using (table_name)
    where exists (select from pg_attribute where attrelid = built and attnum > 0 and not attisdropped
                  and pii_columns::jsonb ? lower(attname::text collate "default")
                  and has_column_privilege(pg_roles.oid, built, attnum, 'SELECT'))
      and not exists (select from pg_roles as trusted
                      where trusted.rolname = any (pii_readers) and pg_has_role(pg_roles.oid, trusted.oid, 'USAGE'))
    group by table_name, built
);
{%- endmacro %}
