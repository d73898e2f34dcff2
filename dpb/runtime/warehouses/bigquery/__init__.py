"""BigQuery: `warehouse.py`, with Google's log-in and IAM, a bulk load and a watcher."""
