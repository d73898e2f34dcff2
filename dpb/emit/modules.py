"""What every generated module holds, whatever runs it."""

from typing import Any

from dpb.emit.findings import Findings
from dpb.emit.python_text import triple_quoted
from dpb.emit.shipped import header
from dpb.plan.model import Plan, ProductPlan
from dpb.spec.settings import Settings

FOR_INSTANCE = ", for the instance "


def tries(settings: Settings) -> dict[str, Any]:
    return {
        "retries": settings.retries,
        "retry_delay": settings.retries and settings.retry_delay,
        "timeout": settings.timeout,
    }


def module_values(plan: Plan, product: ProductPlan, findings: Findings) -> dict[str, Any]:
    """For the template."""
    instance = plan.project.instance.name
    return {
        "header": header("#", product.spec.folder + (f"{FOR_INSTANCE}{instance}" if instance else "")),
        "docstring": triple_quoted(summary(product)),
        "product": product.name,
        "instance": instance,
        "orchestrator": plan.project.settings.orchestrator,
        "data": findings.reviewed(product),
    }


def summary(product: ProductPlan) -> str:
    file = product.spec.file
    facts = {"Owner": file.owner, "Reads": ", ".join(product.inputs), "Publishes": ", ".join(product.ports)}
    paragraphs = [f"The data product {product.name}.", (file.description or "").strip()]
    paragraphs.append("\n".join(f"- {label}: {fact}" for label, fact in facts.items() if fact))
    return "\n\n".join(filter(None, paragraphs)) + "\n"
