"""What two products cannot do at the same moment, so that `dpb run --jobs` has them take turns."""

from collections.abc import Mapping
from contextlib import suppress

from dpb.plan.model import Plan, ProductPlan
from dpb.runtime.orchestrators.local import LocalLog
from dpb.runtime.reporting import TaskError
from dpb.runtime.warehouses import WAREHOUSES


class Claims:
    def __init__(self, plan: Plan, urls: Mapping[str, str | None]) -> None:
        """`urls` are the connections, by product."""
        self.urls = urls
        self.warehouse_type = WAREHOUSES.get(plan.project.settings.warehouse)
        self.nodes = plan.manifest.nodes
        self.schemas_seen: set[str] = set()

    def of(self, product: ProductPlan) -> set[str]:
        url = self.urls[product.name]
        if not self.warehouse_type or not url:
            return {"a warehouse that only dbt knows"}
        if self.warehouse_type.tasks_at_once == 1:
            return {f"the database {url}"}

        keys = {key for task in product.tasks if task.stage for key in task.stage.nodes}
        # The tasks would wait for each other by themselves, but that would count towards their timeouts.
        is_alone = any(task.stage and task.stage.turn == "alone" for task in product.tasks)
        claims = {"dbt's hooks"} if is_alone else set()
        schemas = {self.nodes[key].schema or "" for key in keys if self.nodes[key].is_table}
        return claims | {f"the schema {schema}" for schema in self.missing(schemas, url)}

    def missing(self, schemas: set[str], url: str) -> set[str]:
        """Of two dbts that create one schema at the same moment, one fails."""
        if self.warehouse_type and schemas - self.schemas_seen:
            with suppress(TaskError, ImportError):  # its run will say what is wrong
                warehouse = self.warehouse_type.from_url(url, LocalLog("dpb"))
                with suppress(warehouse.error), warehouse.read_session() as session:
                    self.schemas_seen.update(session.catalog.schemas(schemas))
        return schemas - self.schemas_seen
