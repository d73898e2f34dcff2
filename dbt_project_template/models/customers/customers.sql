select
    id as customer_id,
    lower(email) as email,
    phone,
    country,
    signed_up_on,
    newsletter
from {{ ref('raw_customers') }}
