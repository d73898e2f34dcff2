"""Every decision: specs and dbt nodes in, one frozen Plan out."""
