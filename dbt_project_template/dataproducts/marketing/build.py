def pick_campaigns(context, loyal_from_eur):
    connection = context.connect()
    cursor = connection.cursor()
    cursor.execute(f"drop table if exists {context.relation}")
    cursor.execute(f"""
        create table {context.relation} as
        select
            customer_id,
            email,
            case
                when orders = 0 then 'welcome'
                when revenue_eur < {float(loyal_from_eur)} then 'come_back'
                else 'thank_you'
            end as campaign
        from {context.inputs["customer_value"]}
        where newsletter
    """)
    connection.commit()
