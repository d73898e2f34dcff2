"""The steps that the last command found. They hold while no node, macro, var or port has changed."""

from contextlib import suppress
from pathlib import Path

import msgspec

from dpb.plan.pii.wiring import PlanWiring
from dpb.runtime.shapes.column_steps import Step
from dpb.tracing.cache import ENCODER, write_cache_file
from dpb.tracing.job_runner import JobRunner


class StepCache:
    def __init__(self, folder: Path | None, wiring: PlanWiring, runner: JobRunner) -> None:
        self.path = folder and folder / "steps"
        self.key = key_of(wiring, runner)
        self.steps: dict[str, Step] = {}
        if self.path:
            with suppress(OSError, msgspec.DecodeError):
                if (stored := self.path.read_bytes()).startswith(self.key):
                    self.steps = msgspec.msgpack.decode(stored.removeprefix(self.key))
        self.stored_count = len(self.steps)

    def save(self) -> None:
        if not self.path or len(self.steps) == self.stored_count:
            return
        self.stored_count = len(self.steps)
        write_cache_file(self.path, self.key + ENCODER.encode(self.steps))


def key_of(wiring: PlanWiring, runner: JobRunner) -> bytes:
    manifest = wiring.manifest
    packages = sorted({node.package_name for node in manifest.nodes.values()})
    content = [
        [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))],
        runner.adapter,
        manifest.nodes,
        manifest.macros,
        [runner.files.variables(package) for package in packages],
        runner.project.settings.dbt.vars,
        [(key, table.product, table.settings.dbt.vars) for key, table in wiring.tables.items()],
        [(view.label, view.table.id, view.copy, view.columns) for view in wiring.views],
        wiring.links,
        wiring.graph.unordered,
    ]
    digest = runner.cache.base.copy()
    digest.update(ENCODER.encode(content))
    return digest.digest()
