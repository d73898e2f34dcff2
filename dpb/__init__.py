"""dpb cuts a dbt project into audited data products."""
