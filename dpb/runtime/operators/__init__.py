"""The operators with which Airflow builds a table in a container or a cloud job."""
