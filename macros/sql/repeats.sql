{#
  Queries that say true only if no key repeats and, with `no_nulls`, none has a NULL. Each is several times
  cheaper than counting the repeats. One may fail, for a type that it does not suit: then the next is tried.
#}

{% macro proof_by_bitmap(rule, columns, no_nulls) -%}
{% if rule.dialect == 'duckdb' and columns | length == 1 -%}
select bit_count(bitstring_agg({{ columns[0] }})) = count({{ '*' if no_nulls else columns[0] }})
from {{ dpb.checked_rows(rule) }}
{%- endif %}
{%- endmacro %}


{% macro proof_by_hash(rule, columns, no_nulls) -%}
{% set is_whole = columns | join(' is not null and ') ~ ' is not null' -%}
{% if rule.dialect == 'duckdb' -%}
select not exists (
    select 1 from (
        select digest, lag(digest) over (order by digest) as previous
        from (select case when {{ is_whole }} then hash({{ columns | join(', ') }}) end as digest
              from {{ dpb.checked_rows(rule) }})
    ) where digest = previous{{ ' or digest is null' if no_nulls else '' }}
)
{%- else -%}
select count(distinct digest) = count({{ '*' if no_nulls else 'digest' }})
from (
    select case when {{ is_whole }} then
        {% for column in columns %}{{ ' # ' if not loop.first else '' }}hash_array_extended(array[{{ column }}], {{ loop.index }}){% endfor %}
    end as digest
    from {{ dpb.checked_rows(rule) }} offset 0
) as hashed
{%- endif %}
{%- endmacro %}
