"""What each dbt task may leave out: the rest of the project, and tests that one query can stand in for."""
