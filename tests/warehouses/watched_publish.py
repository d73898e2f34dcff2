"""Publishes, and reads as the analyst after each statement that writes: `watched_publish.py PRODUCT SQL [WORD]`.

It prints a line of JSON with each statement and the rows. It dies as if killed once such a line has WORD.
"""

import json
import os
import runpy
import sys
from pathlib import Path

import trino

product, query, *last_words = sys.argv[1:]
execute = trino.dbapi.Cursor.execute


def watched_execute(cursor, sql, *arguments):
    execute(cursor, sql, *arguments)
    if not sql.startswith(("select", "show")) and "_dpb_claim" not in sql:
        own = cursor.connection
        reader = trino.dbapi.connect(own.host, own.port, user="analyst", catalog=own.catalog).cursor()
        line = json.dumps({"statement": sql, "rows": execute(reader, query).fetchall()})
        print(line, flush=True)
        if any(word in line for word in last_words):
            os._exit(9)
    return cursor


trino.dbapi.Cursor.execute = watched_execute
sys.argv[1:] = [product, "r1", "apply_access"]
runpy.run_path(str(Path(__file__).parents[1] / "support/one_task.py"))
