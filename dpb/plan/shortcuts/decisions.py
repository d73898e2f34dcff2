"""Each task's slice and proofs. They are decided once for a parse, and kept beside its manifest."""

from functools import cached_property
from pathlib import Path
from typing import Any

from dpb.dbt.manifest import Manifest
from dpb.dbt.project import DbtProject
from dpb.plan.shortcuts.project_outline import ProjectOutline
from dpb.plan.shortcuts.proofs import plan_proofs
from dpb.plan.shortcuts.slices import Needs, TaskSlice
from dpb.spec.project import Project
from dpb.tracing.cache import Memo


class Decisions:
    def __init__(self, project: Project, dbt: DbtProject, manifest: Manifest) -> None:
        self.project = project
        self.manifest = manifest
        self.memo = Memo(None, None)
        # dpb's own manifest is made anew whenever any Jinja or YAML changes. One of the user's may not be.
        if manifest.path and manifest.path.is_relative_to(dbt.work_folder):
            code = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
            made = manifest.path.stat().st_mtime_ns
            self.memo = Memo(manifest.path.with_name("shortcuts.cache"), [made, code])

    def of(self, needs: Needs) -> Any:
        """The keys `slice` and `proofs` of the task's spec."""
        decided = self.memo.get(needs, dict, lambda: self.decide(needs))
        self.memo.save()
        return decided

    def decide(self, needs: Needs) -> dict[str, object]:
        chosen = TaskSlice(self.outline, needs)
        return {"slice": chosen.data(), "proofs": plan_proofs(self.outline, chosen.tests)}

    @cached_property
    def outline(self) -> ProjectOutline:
        return ProjectOutline(self.project, self.manifest)
