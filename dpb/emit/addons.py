"""Which optional code a product's file carries."""

from typing import NamedTuple

from dpb.plan.caching import cached_tables
from dpb.plan.model import Plan, ProductPlan
from dpb.plan.other_instances import lenders


class RuntimeName(NamedTuple):
    module: str  # in dpb/runtime/
    name: str


def addons_of(plan: Plan, product: ProductPlan) -> dict[str, RuntimeName]:
    """By the fields of the runtime's `Addons`."""
    dbt, tables, cached = product.spec.settings.dbt, product.tables.values(), cached_tables(product)
    has_dbt = any(task.stage for task in product.tasks)
    is_connected = product.spec.settings.warehouse != "other"
    has_templated_params = any(table.build and table.build.templated_params for table in tables)
    must_claim = has_dbt and is_connected and plan.project.instance.prefix
    may_borrow = product.inputs and lenders(plan.project, product.spec)
    addons = [  # the field, the module and name of its code, and whether it is wanted
        ("render_params", "templated", "render_params", has_templated_params),
        ("render_vars", "templated", "render_vars", has_dbt and dbt.templated_vars),
        ("make_profile", "dbt_profile", "make_profile", has_dbt and dbt.profile == "connection"),
        ("check_freshness", "dbt_freshness", "check_source_freshness", has_dbt and dbt.source_freshness),
        ("keep_artifacts", "dbt_artifacts", "keep_artifacts", has_dbt and dbt.artifacts),
        ("claim_tables", "own_tables", "claim_dbt_tables", must_claim),
        ("borrow_inputs", "borrowed_inputs", "borrow_inputs", may_borrow),
        ("dbt_cache", "dbt_cache", "DbtCache", any(table.node for table in cached)),
        ("python_cache", "python_cache", "PythonCache", any(table.build for table in cached)),
        ("has_news", "cache", "has_published_news", cached),
    ]
    return {field: RuntimeName(module, name) for field, module, name, is_wanted in addons if is_wanted}
