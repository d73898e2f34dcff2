{# A node's PII marks, by lower-case column: the twin of dpb/runtime/marks.py. #}
{% macro pii_marks(node) %}
    {% set marks = {} %}
    {% for column in (node.columns or {}).values() %}
        {% set votes = [] %}
        {% for place in [column, column.get('config') or {}] %}
            {% for key, value in (place.get('meta') or {}).items() %}
                {% if key | lower in ('pii', 'contains_pii') and value is not none %}
                    {% do votes.append(value | string | lower not in ('false', 'no', '0')) %}
                {% endif %}
            {% endfor %}
            {% set tags = place.get('tags') or [] %}
            {% if 'pii' in dpb.as_list(tags) | map('lower') %}{% do votes.append(true) %}{% endif %}
        {% endfor %}
        {% set name = dpb.folded(column.name.strip('"`')) %}
        {% if votes %}{% do marks.update({name: true in votes or marks.get(name, false)}) %}{% endif %}
        {% if true in votes %}{% do marks.update({name.split('.')[0]: true}) %}{% endif %}
    {% endfor %}
    {% do return(marks) %}
{% endmacro %}


{% macro folded(name) %}
    {% do return(name | map('lower') | map('first') | join) %}
{% endmacro %}


{% macro marked_columns(marks) %}
    {% do return(marks.items() | selectattr(1) | map('first') | list) %}
{% endmacro %}


{% macro with_ancestors(ids) %}
    {% set pending = ids | list %}
    {% set seen = {} %}
    {% set nodes = [] %}
    {% for id in pending %}  {# which grows #}
        {% set node = graph.nodes.get(id) or graph.sources.get(id) %}
        {% if node and id not in seen %}
            {% do seen.update({id: true}) %}
            {% do nodes.append(node) %}
            {% do pending.extend((node.get('depends_on') or {}).get('nodes') or []) %}
        {% endif %}
    {% endfor %}
    {% do return(nodes) %}
{% endmacro %}
