{% macro postgres_create_schema(home, input) -%}
select set_config('dpb.schema', cast({{ input }} as json)->>'schema', true);
do $dpb$
declare
    wanted text := current_setting('dpb.schema');
    owner regrole;
begin
    -- Tasks start side by side, and `if not exists` is no lock.
    perform pg_advisory_xact_lock(hashtextextended('dpb schema ' || wanted, 0));
    select nspowner into owner from pg_namespace where nspname = wanted;
    if not found then
        execute format('create schema %I', wanted);
    elsif not pg_has_role(owner, 'USAGE') then
        raise 'the schema % belongs to %, and this run is by %. {{ dpb.take_over_advice() }} %',
            wanted, owner, current_user,
            format('For that, an administrator first runs: grant %s to %I', owner, current_user);
    end if;
end
$dpb$
{%- endmacro %}
