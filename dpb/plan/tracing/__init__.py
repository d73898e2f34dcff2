"""Following columns through models' raw SQL, with no warehouse.

`tracer` is the way in. It hands each `job` that the `cache` lacks to `model`, which has `rendering` turn
the Jinja into SQL and `queries` read that. Only `model` and what it imports need sqlglot.
"""
