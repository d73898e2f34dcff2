"""Proofs. This package runs inside dbt's own process, which finds `path/dbt_dpb.py` as a plugin.

No task imports it. dbt may have a Python of its own, so it needs little else of the runtime.
"""
