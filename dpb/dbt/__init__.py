"""The dbt project: its manifest as typed nodes, its selectors, and calling dbt."""
