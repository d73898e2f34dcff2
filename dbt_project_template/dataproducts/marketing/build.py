def pick_campaigns(context, loyal_from_eur):
    """Reads a dbt table of this product, and yields a row for each subscriber."""
    cursor = context.connect().cursor()
    cursor.execute(f"""
        select customer_id, email, orders, revenue_eur
        from {context.inputs["customer_value"]}
        where newsletter
    """)
    for customer_id, email, orders, revenue_eur in cursor.fetchall():
        if orders == 0:
            campaign = "welcome"
        elif revenue_eur < loyal_from_eur:
            campaign = "come_back"
        else:
            campaign = "thank_you"
        yield {"customer_id": customer_id, "email": email, "campaign": campaign}
