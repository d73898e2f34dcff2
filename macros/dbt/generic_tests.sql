{# The rules that dbt has no test of its own for. `where` and `severity` are dbt's own configs. #}

{% test range(model, column_name, min=none, max=none) %}
    {% if min is none and max is none %}{% do exceptions.raise_compiler_error('dpb.range needs min, max or both') %}{% endif %}
    {{ dpb.rule_query('range', model, column=column_name, min=dpb.bound(min), max=dpb.bound(max)) }}
{% endtest %}


{% test matches(model, column_name, pattern) %}
    {% if execute %}{% do dpb.require_warehouse('dpb.matches') %}{% endif %}
    {{ dpb.rule_query('matches', model, column=column_name, pattern=dpb.sql_text(pattern)) }}
{% endtest %}


{% test primary_key(model, columns=none, column_name=none) %}
    {% if not (columns or column_name) %}{% do exceptions.raise_compiler_error('dpb.primary_key needs columns') %}{% endif %}
    {% set key = [] %}
    {% for column in dpb.as_list(columns or column_name) %}{% do key.append(dpb.column_sql(column)) %}{% endfor %}
    {{ dpb.rule_query('primary_key', model, columns=key) }}
{% endtest %}


{% test row_count(model, min=none, max=none) %}
    {% if min is none and max is none %}{% do exceptions.raise_compiler_error('dpb.row_count needs min, max or both') %}{% endif %}
    {{ dpb.rule_query('row_count', model, min=dpb.bound(min), max=dpb.bound(max)) }}
{% endtest %}


{% test freshness(model, within, column=none, column_name=none) %}
    {% if execute %}{% do dpb.require_warehouse('dpb.freshness') %}{% endif %}
    {% if not (column or column_name) %}{% do exceptions.raise_compiler_error('dpb.freshness needs column') %}{% endif %}
    {{ dpb.rule_query('freshness', model, column=column or column_name, within=dpb.seconds(within)) }}
{% endtest %}


{% macro rule_query(kind, relation) %}
    {# While it parses, dbt offers only the macros that it can see being called. #}
    {% if not execute %}{% do return('') %}{% endif %}
    {# With a `where`, dbt's relation comes with an alias of its own. #}
    {% set rule = dict(kwargs, relation='(select * from ' ~ relation ~ ')', where=none, dialect=target.type) %}
    {% if rule.column %}{% do rule.update({'column': dpb.column_sql(rule.column)}) %}{% endif %}
    {% do return(dpb.breaking_rows(kind, rule)) %}
{% endmacro %}
