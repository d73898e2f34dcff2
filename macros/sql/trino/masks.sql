{# dpb's runtime reads this file too, with no Jinja: a macro here is text with `{{ argument }}` gaps. #}

{# Whether the reader is in one of the groups `roles`, a list of literals. #}
{% macro trino__has_role(roles) -%}
arrays_overlap(current_groups(), cast(array[{{ roles }}] as array(varchar)))
{%- endmacro %}

{# The `case` keeps the column's type. #}
{% macro trino__mask(column, type, is_trusted) -%}
case when {{ is_trusted }} then {{ column }} end
{%- endmacro %}

{% macro trino__partial_mask(column, type, is_trusted, shown) -%}
case when {{ is_trusted }} then {{ column }} else cast({{ shown }} as {{ type }}) end
{%- endmacro %}


{# What each mask shows of each family of types. A pair that has no macro does not fit. #}

{% macro trino__start_of_date(column, unit) -%}
date_trunc('{{ unit }}', {{ column }})
{%- endmacro %}

{% macro trino__start_of_timestamp(column, unit) -%}
date_trunc('{{ unit }}', {{ column }})
{%- endmacro %}

{# A value's own time zone would tell where it is from. #}
{% macro trino__start_of_timestamptz(column, unit) -%}
date_trunc('{{ unit }}', {{ column }} at time zone 'UTC')
{%- endmacro %}

{# A char(n) is padded, and would seem longer than it is. #}
{% macro trino__first_of_text(column, length) -%}
case when length(rtrim(cast({{ column }} as varchar))) > {{ length }} then substr(cast({{ column }} as varchar), 1, {{ length }}) end
{%- endmacro %}

{% macro trino__last_of_text(column, length) -%}
case when length(rtrim(cast({{ column }} as varchar))) > {{ length }} then substr(rtrim(cast({{ column }} as varchar)), -{{ length }}) end
{%- endmacro %}

{# Half of the digest is left out, so that no hash can be extended to that of a longer value. #}
{% macro trino__hash_of_text(column, key) -%}
lower(to_hex(substr(sha256(to_utf8({{ key }} || cast({{ column }} as varchar))), 1, 16)))
{%- endmacro %}

{% macro trino__random_key() -%}
lower(to_hex(md5(to_utf8(cast(uuid() as varchar) || cast(uuid() as varchar)))))
{%- endmacro %}


{# The text that `stepwise/loading.py` has encrypted. The `if` keeps the planner from working through the cipher. #}
{% macro trino__decrypted(cipher, words_before, key_table) -%}
select from_utf8(from_hex(array_join(array_agg(to_hex(to_big_endian_64(bitwise_xor(word, pad))) order by number), '')))
from (
    select number, from_big_endian_64(from_hex(hex)) as word,
        from_big_endian_64(substr(hmac_sha256(to_big_endian_64({{ words_before }} + number), to_utf8(secret)), 1, 8)) as pad
    from {{ key_table }}
    cross join unnest(regexp_extract_all(to_hex(from_base64(if(secret is not null, {{ cipher }}))), '.{16}'))
        with ordinality as words (hex, number)
)
{%- endmacro %}
