{# For on-run-end. Publishes each product whose nodes and tests all ran and passed in this invocation. #}
{% macro publish(results) %}
    {% set is_whole = not invocation_args_dict.get('empty') and not invocation_args_dict.get('sample') %}
    {% if not execute or env_var('DPB_TASK', '') or flags.WHICH not in ('build', 'run', 'seed', 'snapshot', 'test', 'retry') %}
        {% do return('') %}
    {% endif %}
    {% set statuses = {} %}
    {% for result in results %}{% do statuses.update({result.node.unique_id: result.status | string}) %}{% endfor %}
    {% set tests_on = dpb.tests_by_parent() %}

    {% set products, failures, published = dpb.products(), [], [] %}
    {% for name, product in products.items() if product.ports %}
        {% set tables, tests = {}, [] %}
        {% for stage in product.dbt %}
            {% do tables.update(stage.tables) %}
            {% do tests.extend(stage.get('tests', [])) %}
            {% for id in stage.nodes | list + stage.get('sources', []) %}
                {% do tests.extend(tests_on.get(id, []) | reject('in', stage.get('tests_elsewhere', []))) %}
            {% endfor %}
        {% endfor %}
        {% set pending = [] %}
        {% for id in tables.values() | list + tests if statuses.get(id) not in ('success', 'pass', 'warn') %}
            {% do pending.append(id) %}
        {% endfor %}

        {% if tables.values() | select('in', statuses) | first %}
            {# Under plain dbt a ref reads the other product's table, so that must have passed too. #}
            {% for producer, read in product.reads.items() if not pending and producer not in published %}
                {% if not dpb.have_passed(products[producer].home, read) %}{% do pending.append(producer) %}{% endif %}
            {% endfor %}
            {% set drift = dpb.drift(product) %}
            {% set passed = is_whole and not pending and not drift %}
            {% set refusals = dpb.publish_product(name, product, 'publish', dpb.builds_of(product, tables, statuses, passed), passed) %}
            {% if drift and not pending %}
                {% do failures.append(name ~ ': the dbt project has changed; run dpb generate: ' ~ drift | join('; ')) %}
            {% elif refusals and passed %}
                {% do failures.append(name ~ ': ' ~ refusals | join('\n')) %}
            {% elif passed %}
                {% do published.append(name) %}
                {% do log('dpb: published ' ~ product.ports | map(attribute='name') | join(', '), info=true) %}
            {% else %}
                {% do log('dpb: ' ~ name ~ ' is not published, since '
                    ~ (pending[0] ~ ' did not run and pass' if pending else 'its tables are not whole'), info=true) %}
            {% endif %}
        {% endif %}
    {% endfor %}
    {% do dpb.fail_with(failures) %}
    {% do return('') %}
{% endmacro %}


{# For `dbt run-operation dpb.apply_access`. Masks, grants and revocations, with no new data. #}
{% macro apply_access() %}
    {% set failures = [] %}
    {% for name, product in dpb.products().items() if product.ports %}
        {% set pii = {} %}
        {% for stage in product.dbt %}{% for table, id in stage.tables.items() if id in graph.nodes %}
            {% do pii.update({table: dpb.pii_of(product, table, graph.nodes[id]).pii}) %}
        {% endfor %}{% endfor %}
        {% do product.pii.update(pii) %}
        {% set refusals = dpb.publish_product(name, product, 'access', {}, true) %}
        {% set drift = dpb.drift(product) %}
        {% if drift %}{% do refusals.append('the dbt project has changed; run dpb generate: ' ~ drift | join('; ')) %}{% endif %}
        {% if refusals %}
            {% do failures.append(name ~ ': ' ~ refusals | join('\n')) %}
        {% else %}
            {% do log('dpb: applied access to ' ~ product.ports | map(attribute='name') | join(', '), info=true) %}
        {% endif %}
    {% endfor %}
    {% do dpb.fail_with(failures) %}
{% endmacro %}


{% macro products() %}
    {% do dpb.require_warehouse('Publishing') %}
    {% if not context.get('dpb_products') %}
        {% do exceptions.raise_compiler_error('dpb does not know the products; run dpb generate') %}
    {% endif %}
    {% do return(dpb_products()) %}
{% endmacro %}


{% macro fail_with(failures) %}
    {% if failures %}
        {% do exceptions.raise_compiler_error('dpb left the last good data in the ports of ' ~ failures | join('\nand of ')) %}
    {% endif %}
{% endmacro %}


{% macro tests_by_parent() %}
    {% set tests = {} %}
    {% for node in graph.nodes.values() if node.resource_type == 'test' %}
        {% for parent in dpb.parents_of(node) %}{% do tests.setdefault(parent, []).append(node.unique_id) %}{% endfor %}
    {% endfor %}
    {% do return(tests) %}
{% endmacro %}


{% macro pii_of(product, table, node) %}
    {% set marked = dpb.marked_columns(dict(dpb.pii_marks(node), **product.marks.get(table, {}))) %}
    {% do return({'marked': marked, 'pii': (marked + product.pii.get(table, [])) | unique | list}) %}
{% endmacro %}


{# Rows for _dpb_builds. Those that did not pass are recorded too, or a later task would publish them. #}
{% macro builds_of(product, tables, statuses, passed) %}
    {% set builds = {} %}
    {% for table, id in tables.items() if id in statuses %}
        {% set node = graph.nodes[id] %}
        {% do builds.update({table: dict(
            dpb.pii_of(product, table, node), state='passed' if passed else 'built', run_id=invocation_id,
            code=node.checksum.checksum, database=node.database, schema=node.schema, identifier=node.alias,
            dbt_schema=target.schema, materialized=node.config.materialized, unique_key=node.config.get('unique_key')
        )}) %}
    {% endfor %}
    {% do return(builds) %}
{% endmacro %}


{# What dpb_products() cannot know of: the twin of dpb/runtime/dbt_drift.py. #}
{% macro drift(product) %}
    {% set changes = [] %}
    {% for stage in product.dbt %}
        {% for id, parents in stage.nodes.items() if id in graph.nodes %}
            {% for parent in dpb.parents_of(graph.nodes[id]) if parent not in parents %}
                {% do changes.append(id ~ ' has a new parent, ' ~ parent) %}
            {% endfor %}
        {% endfor %}
        {% for id, checksum in stage.get('traced', {}).items() if id in graph.nodes %}
            {% set lines = graph.nodes[id].raw_code.splitlines() | map('trim') | select %}
            {% if not local_md5(lines | join('\n')).startswith(checksum) %}
                {% do changes.append(id ~ ' was edited, and PII is traced through it') %}
            {% endif %}
        {% endfor %}
        {% set known = stage.get('marks', {}) %}
        {% for node in dpb.with_ancestors(stage.get('upstream_of_ports', [])) %}
            {% for column in dpb.marked_columns(dpb.pii_marks(node)) if not known.get(node.unique_id, {}).get(column) %}
                {% do changes.append(node.unique_id ~ ' has a new PII mark, on ' ~ column) %}
            {% endfor %}
        {% endfor %}
        {% for node in dpb.with_ancestors(known) if node.unique_id in known %}
            {% for column, is_pii in known[node.unique_id].items() if not is_pii and column not in dpb.pii_marks(node) %}
                {% do changes.append(node.unique_id ~ ' no longer says that ' ~ column ~ ' is not PII') %}
            {% endfor %}
        {% endfor %}
    {% endfor %}
    {% do return(changes) %}
{% endmacro %}
