{#
  The value for members of `readers`, a text array, and NULL for everyone else. It is checked once a query,
  leaks through no filter or error, and survives a dropped role. USAGE leaves out `noinherit` members.
#}
{% macro postgres_mask(column, type, is_domain, readers) -%}
{% set allowed = "exists (select from pg_catalog.pg_roles where rolname = any (" ~ readers
    ~ "::text[]) and pg_catalog.pg_has_role(oid, 'USAGE'))" -%}
{% if is_domain -%}
{#- A cast to a `not null` domain would refuse the NULL. -#}
(select {{ column }} where {{ allowed }})
{%- else -%}
{#- Without the cast, a varchar(40) would lose its length. -#}
(case when {{ allowed }} then {{ column }} end)::{{ type }}
{%- endif %}
{%- endmacro %}


{# A query for the columns of a relation. #}
{% macro postgres_columns(relation) -%}
select attname::text collate "default" as name, attnum, format_type(atttypid, atttypmod) as type,
       typtype = 'd' as is_domain,
       -- A copy has no constraints, so no domains.
       case typtype when 'd' then format_type(typbasetype, typtypmod) else format_type(atttypid, atttypmod) end as stored_type,
       case when attcollation <> typcollation then ' collate ' || (
           select format('%s.%I', collnamespace::regnamespace, collname) from pg_collation where oid = attcollation
       ) else '' end as collate_clause
from pg_attribute join pg_type on pg_type.oid = atttypid
where attrelid = {{ relation }} and attnum > 0 and not attisdropped
{%- endmacro %}
