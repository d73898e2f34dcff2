import csv
from datetime import date
from decimal import Decimal
from pathlib import Path


def load_rates(context, file):
    """A real shop would ask its bank. This one reads the file beside it."""
    with (Path(__file__).parent / file).open() as rates:
        values = ", ".join(
            f"('{date.fromisoformat(row['day'])}', '{currency(row)}', {Decimal(row['rate'])})"
            for row in csv.DictReader(rates)
        )
    connection = context.connect()
    cursor = connection.cursor()
    cursor.execute(f"drop table if exists {context.relation}")
    cursor.execute(f"create table {context.relation} (day date, currency text, rate numeric(12, 4))")
    cursor.execute(f"insert into {context.relation} values {values}")
    connection.commit()


def currency(row):
    return row["currency"].replace("'", "''")
