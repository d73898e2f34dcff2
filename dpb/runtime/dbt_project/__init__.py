"""The files beside a dbt project that a task looks at, or keeps for dbt."""
