"""The commands that show and guard the contract."""

import click

COMMANDS: list[click.Command] = []
