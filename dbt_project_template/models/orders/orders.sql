select
    raw_orders.id as order_id,
    raw_orders.customer_id,
    raw_orders.ordered_on,
    raw_orders.status,
    cast(raw_orders.amount / fx_rates.rate as numeric(12, 2)) as amount_eur
from {{ ref('raw_orders') }} as raw_orders
-- The Python table fx_rates, of the product orders.
left join {{ source('orders', 'fx_rates') }} as fx_rates
    on fx_rates.day = raw_orders.ordered_on and fx_rates.currency = raw_orders.currency
