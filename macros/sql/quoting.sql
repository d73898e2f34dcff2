{% macro sql_name(name) -%}
"{{ name | replace('"', '""') }}"
{%- endmacro %}


{% macro sql_text(text) -%}
'{{ text | string | replace("'", "''") }}'
{%- endmacro %}
