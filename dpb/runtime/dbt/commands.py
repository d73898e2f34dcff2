"""The dbt commands of one task, each in a folder of its own."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..dbt_project.parse_cache import parse_cache_folder
from ..product import DbtSpec, Location
from ..reporting import TaskError
from ..run import Run
from ..shortcuts.asking import with_plugin
from ..shortcuts.slice_folder import NO_SLICE, SliceFolder, slice_folder
from ..shortcuts.slice_warnings import without_slice_warnings
from ..warehouses import DEFAULT_WAREHOUSE
from ..warehouses.base import Session
from .artifacts import keep_artifacts
from .drift import DbtNodes, dbt_drift
from .flags import build_flags, unasked_flags
from .packages import with_packages
from .profile import make_profile
from .program import DbtExit, call_dbt
from .progress import progress_in
from .secrets import Secrets
from .state import DbtSelection, write_dbt_state
from .variables import given_vars, with_run_vars


class DbtManifest(NamedTuple):
    nodes: DbtNodes
    macros: DbtNodes
    project: str
    target: Mapping[str, Any]
    dbt_version: str = ""

    def drift_from(self, spec: DbtSpec) -> list[str]:
        return list(dbt_drift(spec, {**self.nodes, **self.macros}))


class DbtBuild(NamedTuple):
    exit: DbtExit
    manifest: DbtManifest
    results: DbtNodes
    vars: Mapping[str, Any] | None = None  # of its command line; None for those that the run would give
    full_refresh: bool = False
    inputs: Mapping[str, Location] | None = None  # where it read them
    reads_ports: bool = True  # under plain dbt, a ref to another product reads the table itself
    secrets: Secrets = Secrets()  # of its vars, which are in its compiled SQL


class DbtCommands:
    def __init__(
        self,
        spec: DbtSpec,
        run: Run,
        session: Session | None,
        inputs: Mapping[str, Location],
        lock: Sequence[int],
    ) -> None:
        self.spec = spec
        self.run = run
        self.inputs = inputs
        self.lock = lock
        self.may_slice = True
        self.database = session.database if session else ""

        settings = run.product["dbt"].copy()
        for place in inputs.values():
            settings["env"] = settings["env"] | place.get("dbt_env", {})
        if "output" in settings and session:
            settings = make_profile(settings, run, session)
        settings, self.secrets = with_run_vars(settings, run)
        self.settings = with_packages(run.root, settings, self.log_line)

    @contextmanager
    def call(
        self, command: list[str], selection: DbtSelection | None, made: str
    ) -> Iterator[tuple[Path, DbtExit]]:
        """Runs dbt, and yields the folder that holds the artifact `made`."""
        with tempfile.TemporaryDirectory(prefix="dpb-") as folder:
            work = Path(folder)
            if selection:
                ports = {node: self.inputs[name] for node, name in self.spec.get("ports", {}).items()}
                # dbt 2 loads no state without an adapter's name, though it only quotes stand-ins by it.
                adapter = self.run.product["warehouse"] if ports else DEFAULT_WAREHOUSE
                state = write_dbt_state(work / "state", selection, adapter, self.database, ports)
                command = [*command, *state]
            with self.turn(command):
                ended = self.call_on_slice(command, work) or self.call_on(None, command, work)
            ended = ended._replace(last_lines=self.secrets.scrub_message(ended.last_lines))
            if not (work / made).exists():
                raise TaskError(
                    f"dbt stopped with exit code {ended.code}, and no results:\n{ended.explained()}"
                )
            yield work, ended

    def call_on_slice(self, command: list[str], work: Path) -> DbtExit | None:
        """None if there is no slice, or dbt could not parse it. Then nothing has run."""
        if not self.may_slice:
            return None
        with slice_folder(self.settings, self.spec, self.run) as sliced:
            if sliced:
                ended = self.call_on(sliced, command, work)
                if not has_failed_to_parse(ended, work):
                    self.run.detail(sliced.summary)
                    return ended
                self.run.log.info(f"{NO_SLICE}: it gave exit code {ended.code}")
                (work / "partial_parse.msgpack").unlink(missing_ok=True)
        self.may_slice = False
        return None

    def call_on(self, sliced: SliceFolder | None, command: list[str], work: Path) -> DbtExit:
        root = self.run.root
        keeps_parse = not self.secrets  # dbt keeps the variables that it reads
        with with_plugin(self.settings, self.spec, self.run, work) as settings:
            if not sliced:
                cache = parse_cache_folder() if keeps_parse else None
                return call_dbt(root, settings, command, work, cache, self.log_line, self.lock)
            cache = sliced.parses if keeps_parse else None
            on_line = without_slice_warnings(self.log_line)
            hold = [*self.lock, sliced.lock]
            return call_dbt(root, settings, command, work, cache, on_line, hold, sliced.project)

    def turn(self, command: Sequence[str]) -> AbstractContextManager[object]:
        """Under plain dbt with one thread, no two hooks run at once. So products take turns at theirs."""
        if "turn" not in self.spec or not self.run.connection or command[0] == "parse":
            return nullcontext()
        return self.run.warehouse.dbt_turn(self.spec["turn"] == "alone")

    def log_line(self, line: str) -> None:
        line = self.secrets.scrub_message(line)
        self.run.detail(line)
        if self.run.options.is_quiet and (progress := progress_in(line)):
            self.run.log.info(progress)

    @cached_property
    def parsed(self) -> DbtManifest:
        with self.call(["parse"], None, "manifest.json") as (work, _):
            return read_dbt_manifest(work)

    def build(self, selection: DbtSelection) -> DbtBuild:
        command = ["build", *build_flags(self.run.options)]
        with self.call(command, selection, "run_results.json") as (work, ended):
            report = json.loads((work / "run_results.json").read_bytes())
            for result in report["results"]:
                result["message"] = self.secrets.scrub_message(result.get("message") or "")
            if "artifacts" in self.settings:
                keep_artifacts(work, report, self.run, self.secrets)
            if unasked := " and ".join(unasked_flags(report.get("args", {}), ended.command)):
                raise TaskError(
                    f"dbt ran with {unasked}, which dpb did not ask for, so nothing is published. "
                    "Take that out of dbt's user_settings.yml, or of the script that dbt.executable names."
                )
            results = {result["unique_id"]: result for result in report["results"]}
            manifest = read_dbt_manifest(work)
        given = given_vars(self.settings)
        return DbtBuild(
            ended, manifest, results, given, self.run.options.full_refresh, self.inputs, secrets=self.secrets
        )


def has_failed_to_parse(ended: DbtExit, work: Path) -> bool:
    """Unless a signal ends it, a dbt that has parsed leaves a manifest."""
    return 0 < ended.code < 128 and not (work / "manifest.json").exists()


def read_dbt_manifest(folder: Path) -> DbtManifest:
    return dbt_manifest(json.loads((folder / "manifest.json").read_bytes()))


def dbt_manifest(manifest: Mapping[str, Any]) -> DbtManifest:
    nodes: dict[str, Any] = {}
    for section in ("nodes", "sources", "unit_tests", "functions"):
        nodes.update(manifest.get(section) or {})
    project = manifest["metadata"]["project_name"]
    if not (target := manifest["macros"].get(f"macro.{project}.dpb_target", {}).get("description")):
        raise TaskError("the dbt project lacks the files that dpb generates; run dpb generate")
    version = manifest["metadata"].get("dbt_version", "")
    return DbtManifest(nodes, manifest["macros"], project, json.loads(target), version)
