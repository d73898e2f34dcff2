"""What the shell offers for an argument. It reads only the YAML files, so it answers at once."""

import click

from dpb.cli.options import workspace


def product_names(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from dpb.errors import DpbError

    try:
        with context.scope(cleanup=False):
            products = workspace().project.products
    except (DpbError, OSError):  # the command itself will say what is wrong
        return []
    return [name for name in products if name.startswith(typed)]
