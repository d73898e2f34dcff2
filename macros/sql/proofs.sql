{#
  The one query that proves the dbt tests of a table. It gives one row, with a column for each test: 0 if the
  test would pass. A test has `name`, for that column; `rows`, the relation that it checks; and `sql`, dbt's own
  query for it. It may have a `condition`, true of a row that breaks it; or a `key`, columns that must not repeat
  and, with `no_nulls`, have no NULL; or a `reference`, whose `column` must be among the values of `field` in `to`.
#}

{% macro proof_of_tests(tests, dialect) -%}
{% set scanned, apart = [], [] -%}
{% for test in tests -%}
{% do (scanned if dpb.breaks_in_scan(test, dialect) else apart).append(test) -%}
{% endfor -%}
select * from (select 0 as dpb_proof) as proof
{%- for rows, together in scanned | groupby('rows', case_sensitive=true) %}
cross join (
    select {% for test in together %}{{ dpb.breaks_in_scan(test, dialect) }} as {{ test.name }}{{ ',\n        ' if not loop.last }}{% endfor %}
    from {{ rows }}
    {%- for test in together | selectattr('reference') %}
    left join (select distinct {{ test.reference.field }} as dpb_{{ test.name }} from {{ test.reference.to }}) as {{ test.name }}_parent
        on {{ test.reference.column }} = dpb_{{ test.name }}
    {%- endfor %}
) as scan_{{ loop.index }}
{%- endfor %}
{%- for test in apart %}
cross join (
{% if test.key and dpb[dialect ~ '__proof_by_hash'] is defined -%}
{% set rule = {'relation': '(select * from ' ~ test.rows ~ ')', 'where': none, 'dialect': dialect} -%}
select case when ({{ dpb[dialect ~ '__proof_by_hash'](rule, test.key, test.no_nulls) }}) then 0 else 1 end as {{ test.name }}
{%- else -%}
select count(*) as {{ test.name }} from ({{ test.sql }}
) as breaking
{%- endif %}
) as {{ test.name }}_result
{%- endfor %}
{#- These read no row. They are there to fail where dbt's query would, as on a type that has no equality.
    A warehouse with a `breaks_in_scan` of its own must see to that itself. #}
{%- for test in tests | selectattr('needs_grouping') if dpb[dialect ~ '__breaks_in_scan'] is not defined %}
cross join (select count(*) as {{ test.name }}_plan from (select 1 as dpb_row from ({{ test.sql }}) as grouped limit 0) as planned) as {{ test.name }}_planned
{%- endfor %}
{%- endmacro %}


{# What counts a test's breaks in the scan of its table. Nothing, if it takes a query of its own. #}
{% macro breaks_in_scan(test, dialect) -%}
{% if test.condition -%}
count(case when {{ test.condition }} then 1 end)
{%- elif dpb[dialect ~ '__breaks_in_scan'] is defined -%}
{{ dpb[dialect ~ '__breaks_in_scan'](test) }}
{%- endif %}
{%- endmacro %}
