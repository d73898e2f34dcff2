-- Both refs reach into other products. Under dpb they read those products' ports.
select
    customers.customer_id,
    customers.email,
    customers.country,
    customers.newsletter,
    count(orders.order_id) as orders,
    coalesce(sum(orders.amount_eur), 0) as revenue_eur
from {{ ref('customers') }} as customers
left join {{ ref('orders') }} as orders
    on orders.customer_id = customers.customer_id and orders.status <> 'returned'
group by 1, 2, 3, 4
