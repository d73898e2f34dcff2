{% macro duckdb__does_not_match(column, pattern) -%}
not regexp_matches(cast({{ column }} as varchar), {{ pattern }})
{%- endmacro %}


{#
  A proof is a query that says true only if no key repeats and, with `no_nulls`, none has a NULL. It is several
  times cheaper than counting the repeats. One may fail, for a type that it does not suit: then the next is tried.
#}
{% macro duckdb__proof_by_bitmap(rule, columns, no_nulls) -%}
{% if columns | length == 1 -%}
select bit_count(bitstring_agg({{ columns[0] }})) = count({{ '*' if no_nulls else columns[0] }})
from {{ dpb.checked_rows(rule) }}
{%- endif %}
{%- endmacro %}


{% macro duckdb__proof_by_hash(rule, columns, no_nulls) -%}
select ({{ dpb.duckdb__hashes_as_it_compares(rule, columns) }}
) and not exists (
    select 1 from (
        select digest, lag(digest) over (order by digest) as previous
        from (select case when {{ dpb.has_no_null(columns) }} then hash({{ columns | join(', ') }}) end as digest
              from {{ dpb.checked_rows(rule) }})
    ) where digest = previous{{ ' or digest is null' if no_nulls else '' }}
)
{%- endmacro %}


{#
  Whether equal values are sure to have one hash. It reads no row. `hash` ignores collations, and no type's name
  shows one. So three texts take on each column's collation, and must still sort by their bytes.
#}
{% macro duckdb__hashes_as_it_compares(rule, columns) %}
    select {% for column in columns %}{{ '\n        and ' if not loop.first -}}
        regexp_full_match(typeof({{ column }}), '[A-Z]*INT|U?INTEGER|DECIMAL[(0-9,)]+|FLOAT|DOUBLE|BOOLEAN|DATE|TIMESTAMP[A-Z_ ]*|UUID|BLOB|VARCHAR')
        and coalesce({{ column }}::varchar, 'B') < 'a' and coalesce({{ column }}::varchar, chr(225)) > 'b' and coalesce({{ column }}::varchar, 'e' || chr(769)) < 'f'
    {%- endfor %}
    from (select 1 as dpb_row) left join (select * from {{ dpb.checked_rows(rule) }} limit 0) on true
{%- endmacro %}
