{% test has_rows(model, rows) %}
(select * from {{ model }} except all select * from (values {{ rows }}) as expected)
union all
(select * from (values {{ rows }}) as expected except all select * from {{ model }})
{% endtest %}


{# Tests run before on-run-end publishes, so the port is checked by a hook after it. #}
{% macro check_published_port() %}
    {% if execute and flags.WHICH == 'build' %}
        {% set port = run_query('select * from crm_v1.people order by id') %}
        {% set found = [port.column_names | list] + port.rows | map('list') | list %}
        {% if found != [['id', 'email', 'country'], [1, none, 'NL'], [2, none, 'NO']] %}
            {% do exceptions.raise_compiler_error('the port crm_v1.people holds ' ~ found) %}
        {% endif %}
    {% endif %}
{% endmacro %}
