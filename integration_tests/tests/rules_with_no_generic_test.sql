-- dbt has its own tests for these, so only generated files use their SQL. A row here is a wrong count.
{% set rules = [
    ('not_null', {'column': 'id'}, 1),
    ('unique', {'column': 'id'}, 2),
    ('accepted_values', {'column': 'code', 'values': ["'EUR'", "'USD'", "'O''Brien'"]}, 2),
    ('relationships', {'column': 'id', 'to': ref('good_rows'), 'to_column': 'id'}, 1),
    ('sql', {}, 1),
] %}
{% for kind, options, broken_by in rules %}
{% for model, expected in [(ref('good_rows'), 0), (ref('bad_rows'), broken_by)] %}
{% set rule = dict(options, relation=model, dialect=target.type, query='select * from ' ~ model ~ ' where id > 5') %}
select '{{ kind }} on {{ model.identifier }}' as rule
where ({{ dpb.count_breaking_rows(kind, rule) }}) <> {{ expected }}
{{ 'union all' if not loop.last }}
{% endfor %}
{{ 'union all' if not loop.last }}
{% endfor %}
