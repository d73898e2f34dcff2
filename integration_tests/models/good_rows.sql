{{ config(tags='not_published') }}
select * from (values
    (1, 'EUR', 0.5, current_timestamp),
    (2, 'USD', 10, current_timestamp - interval '3 days'),
    (3, null, null, null)
) as written (id, code, "Unit Price", seen_at)
