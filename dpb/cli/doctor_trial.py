"""A tiny product, taken through its whole life by the commands that users run, in schemas of its own."""

import json
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from shutil import rmtree
from typing import Any

from dpb.plan.names import dpb_schema, private_schema
from dpb.runtime.records.ownership import own_relations
from dpb.runtime.reporting import TaskError, first_line, listed
from dpb.runtime.warehouses.base import Finding, Warehouse
from dpb.runtime.warehouses.catalog import Place

BUILD_CODE = "def people(context, rows):\n    return rows\n"
EMAIL = "someone@example.com"


class Trial:
    def __init__(self, url: str, warehouse: Warehouse, reader: Warehouse | None, prefix: str) -> None:
        self.url = url
        self.warehouse = warehouse
        self.reader = reader
        self.product = f"{prefix}dpb_doctor_{uuid.uuid4().hex[:6]}"
        self.view = Place(f"{self.product}_v1", "people")
        self.root = Path(tempfile.mkdtemp(prefix="dpb-doctor-"))
        self.folder = self.root / "dataproducts" / self.product

    def findings(self) -> Iterator[Finding]:
        steps = [self.publish, self.change, self.audit, self.rollback]
        if self.reader:
            steps.insert(1, self.outsider)
        try:
            for step in steps:
                yield (finding := self.finding_of(step))
                if not finding.is_sound and step != self.outsider:
                    break
        finally:
            removal = self.finding_of(self.remove)
            rmtree(self.root, ignore_errors=True)
        yield removal

    def finding_of(self, step: Callable[[], str]) -> Finding:
        try:
            return Finding(step.__name__, step())
        except TaskError as error:
            return Finding(step.__name__, str(error), False)
        except self.warehouse.error as error:
            return Finding(step.__name__, first_line(error), False)

    # The steps. Each returns what it has shown.

    def publish(self) -> str:
        self.write([{"id": 1, "email": EMAIL}])
        self.dpb("run")
        self.require_rows("id", [(1,)])
        return f"a table was built and published as {self.view}"

    def outsider(self) -> str:
        assert self.reader
        with self.warehouse.read_session() as session:
            private = [*own_relations(session.catalog, self.product)]
            has_grants = session.dialect.has_roles and session.catalog.has_grants
        private = [place for place in private if place != self.view]
        private += [
            Place(private_schema(self.product), "people"),
            Place(dpb_schema(self.product), "_dpb_builds"),
        ]
        try:
            with self.reader.read_session() as session:
                user = session.user
                is_open = session.is_readable(self.view)
                emails = session.rows(f"select email from {session.relation(*self.view)}") if is_open else []
                reached = [str(place) for place in private if session.is_readable(place)]
                has_roles = session.dialect.has_roles
        except self.reader.error as error:
            raise TaskError(f"the reader cannot connect: {first_line(error)}") from None

        if (EMAIL,) in emails:
            raise TaskError(f"{user} sees PII in {self.view}, and is none of its pii_readers")
        if not has_roles:
            return "PII is masked in the port; with no roles, whoever opens the database can read all"
        if reached:
            raise TaskError(f"{user} can read what is behind the masks: {listed(sorted(reached))}")
        if is_open and has_grants:
            raise TaskError(f"{user} can read {self.view}, and is none of its readers")
        return f"{user} {'sees PII masked' if is_open else 'cannot read the port'}, and nothing behind it"

    def change(self) -> str:
        self.write([{"id": 2, "email": EMAIL, "country": "NL"}])
        self.dpb("run")
        self.require_rows("id, country", [(2, "NL")])
        return "new rows and a new column were published"

    def audit(self) -> str:
        self.write([{"id": 3, "email": EMAIL, "country": "NL"}] * 2)
        if "failed its audit" not in (log := self.dpb("run", code=1)):
            raise TaskError(f"dpb run failed, but not on the rule:\n{log}")
        self.require_rows("id, country", [(2, "NL")])
        return "rows that break a rule were not published"

    def rollback(self) -> str:
        self.write([{"id": 1, "email": EMAIL}])
        self.dpb("rollback", self.product)
        self.require_rows("id", [(1,)])
        return "the first rows are back"

    def remove(self) -> str:
        schemas = [self.view.schema, dpb_schema(self.product), private_schema(self.product)]
        rmtree(self.folder, ignore_errors=True)
        self.dpb("prune", "--yes")
        with self.warehouse.read_session() as session:
            if not session.dialect.drops_only_empty_schemas:  # no one else knows of these
                if left_over := own_relations(session.catalog, self.product):
                    raise TaskError(f"dpb prune has left {listed(map(str, left_over))}")
                session.execute_all(map(session.dialect.drop_schema, schemas))
            if left := session.catalog.schemas(schemas):
                raise TaskError(f"these schemas are left, and can be dropped: {listed(sorted(left))}")
        return "nothing is left of it"

    # What they use

    def write(self, rows: list[dict[str, Any]]) -> None:
        columns: dict[str, dict[str, Any]] = {
            "id": {"type": "integer", "rules": ["unique"]},
            "email": {"type": "text", "pii": True},
            "country": {"type": "text"},
        }
        table = {
            "build": {"entrypoint": "build.py:people", "params": {"rows": rows}},
            "columns": [{"name": name, **columns[name]} for name in rows[0]],
        }
        product = {"owner": "dpb doctor", "outputs": {self.view.schema: {"tables": ["people"]}}}
        (self.folder / "tables").mkdir(parents=True, exist_ok=True)
        (self.root / "datapatchbay.yaml").write_text(f"warehouse: {self.warehouse.dialect_type.name}")
        (self.folder / "dataproduct.yaml").write_text(json.dumps(product))
        (self.folder / "tables/people.yaml").write_text(json.dumps(table))
        (self.folder / "build.py").write_text(BUILD_CODE)

    def dpb(self, *arguments: str, code: int = 0) -> str:
        """In the same working directory, since the connection may name a file."""
        environment = {name: value for name, value in os.environ.items() if name != "DPB_INSTANCE"}
        environment["DPB_CONNECTION_WAREHOUSE"] = self.url
        command = [sys.executable, "-P", "-m", "dpb", "-C", str(self.root), *arguments]
        process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        log = "\n".join((process.stdout + process.stderr).strip().splitlines()[-10:])
        if process.returncode != code:
            raise TaskError(f"dpb {arguments[0]} exited with {process.returncode}:\n{log}")
        return log

    def require_rows(self, columns: str, expected: list[tuple[Any, ...]]) -> None:
        with self.warehouse.read_session() as session:
            rows = session.rows(f"select {columns} from {session.relation(*self.view)}")
        if rows != expected:
            raise TaskError(f"{self.view} has the rows {rows}, and should have {expected}")
