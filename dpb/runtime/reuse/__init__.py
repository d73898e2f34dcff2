"""What a retry or the cache may keep: observe, decide, build, record.

`decision` is pure, and serves every table. `dbt_plan` and `python_cache` observe for it. `dbt_receipts`
and `python_cache` write the receipts that it reads next time. What dbt's code does, generation has read:
`shapes.node_code` is what it found, and `run_values` adds what only a run knows.
"""
