import csv
from pathlib import Path


def load_rates(context, file):
    """A real shop would ask its bank. This one reads the file beside it.

    dpb writes the rows that a function yields or returns, with the types in tables/fx_rates.yaml.
    """
    with (Path(__file__).parent / file).open(newline="") as rates:
        yield from csv.DictReader(rates)
