"""Snowflake: `warehouse.py`, with a bulk load and a watcher in the place of the standard ones."""
