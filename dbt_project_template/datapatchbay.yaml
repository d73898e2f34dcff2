# yaml-language-server: $schema=.dpb/datapatchbay.schema.json
# Settings for every data product. `dpb config` shows them all.
orchestrator: airflow
warehouse: duckdb
connection: warehouse  # the name of a connection on the orchestrator
timezone: Europe/Amsterdam
