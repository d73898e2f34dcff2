"""The command that follows a column."""

import click

COMMANDS: list[click.Command] = []
