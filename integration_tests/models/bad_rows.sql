{{ config(tags='not_published') }}
select * from (values
    (1, 'eur', -0.5, current_timestamp - interval '3 days'),
    (1, 'O''Brien', 10.5, null),
    (null, 'USD', 1, null),
    (9, 'US', null, null)
) as written (id, code, "Unit Price", seen_at)
