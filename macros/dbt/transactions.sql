{# Begin, lock, run and commit: the twin of dpb/runtime/apply_access.py. Each returns its refusals. #}

{% macro publish_product(name, product, mode, builds, is_ready) %}
    {% set request = {
        'mode': mode, 'product': name, 'home': product.home, 'schema': product.home, 'ports': product.ports,
        'tables': {}, 'run_id': invocation_id, 'take_over': var('dpb_take_over', false) | string | lower == 'true',
        'dbt_schema': target.schema if product.dbt else none, 'patience': env_var('DPB_LOCK_WAIT', '20') | float,
        'one_run': false,
    } %}
    {% set lock = '(hashtextextended(' ~ dpb.sql_text('dpb ' ~ product.home) ~ ', 0))' %}
    {% do dpb.leave_transaction() %}
    {% if target.type == 'postgres' %}{% do dpb.rows_of('select pg_advisory_lock' ~ lock) %}{% endif %}

    {% do dpb.rows_of('begin') %}
    {% do dpb.call(target.type ~ '_create_schema', request) %}
    {% set refusals = dpb.call('open_records', request) | map('first') | list %}
    {% if builds and not refusals %}{% do dpb.call('record_builds', request, builds) %}{% endif %}
    {% do dpb.rows_of('rollback' if refusals else 'commit') %}

    {% if is_ready and not refusals %}
        {% for table in product.tables %}{% do request.tables.update({table: product.pii.get(table, [])}) %}{% endfor %}
        {% if mode == 'publish' %}{% do refusals.extend(dpb.call('unpassed_builds', request) | map('first')) %}{% endif %}
        {% if not refusals %}{% do refusals.extend(dpb.run_publish(request)) %}{% endif %}
        {% if refusals %}{% do dpb.run_publish(dict(request, mode='restrict')) %}{% endif %}
    {% endif %}
    {% if target.type == 'postgres' %}{% do dpb.rows_of('select pg_advisory_unlock' ~ lock) %}{% endif %}
    {% do return(refusals) %}
{% endmacro %}


{% macro run_publish(request) %}
    {% do dpb.rows_of('begin') %}
    {% set rows = dpb.call(target.type ~ '_publish', request) %}
    {% set refusals = rows | selectattr(0, 'eq', 'refusal') | map(attribute=1) | list %}
    {% if refusals %}
        {% do dpb.rows_of('rollback') %}
        {% do return(refusals) %}
    {% endif %}
    {% set again = 'again' in rows | map('first') %}
    {% for row in rows if row[0] == 'statement' %}{% do dpb.rows_of(row[1]) %}{% endfor %}
    {% if request.mode == 'publish' and not again %}{% do dpb.call('record_publisher', request) %}{% endif %}
    {% do dpb.rows_of('commit') %}
    {% for row in rows if row[0] == 'warning' %}{% do log('dpb: warning: ' ~ row[1], info=true) %}{% endfor %}
    {% for row in rows if row[0] == 'afterwards' %}{% do dpb.rows_of(row[1]) %}{% endfor %}
    {% do return(dpb.run_publish(request) if again else []) %}
{% endmacro %}


{% macro have_passed(home, tables) %}
    {% set records = "select 1 from information_schema.tables where table_name = '_dpb_builds' and table_schema = " %}
    {% set request = {'home': home, 'tables': dict.fromkeys(tables)} %}
    {% do return(dpb.rows_of(records ~ dpb.sql_text(home)) and not dpb.call('unpassed_builds', request)) %}
{% endmacro %}


{% macro call(macro, request, input=none) %}
    {% set home = dpb.sql_name(target.database) ~ '.' ~ dpb.sql_name(request.home) if target.type == 'duckdb'
        else dpb.sql_name(request.home) %}
    {% do return(dpb.rows_of(dpb[macro](home, dpb.sql_text(tojson(input or request))))) %}
{% endmacro %}


{% macro rows_of(sql) %}
    {% set _, table = adapter.execute(sql, auto_begin=false, fetch=true) %}
    {% do return(table.rows | list) %}
{% endmacro %}


{# psycopg2 begins a transaction by itself. Told `commit` as plain SQL, it does not notice, and begins no other. #}
{% macro leave_transaction() %}
    {% if target.type == 'postgres' %}{% do dpb.rows_of('commit') %}{% endif %}
{% endmacro %}
