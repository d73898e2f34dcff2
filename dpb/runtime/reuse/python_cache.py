"""`cache: true` for a Python table on the worker: observing for the decision, and writing its receipt."""

import inspect
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..dbt_project.surroundings import PASSING_VARIABLE
from ..digests import digest_of, file_digest
from ..graphs import reachable
from ..product import BuildSpec, Location
from ..product_folder import build_files
from ..records.builds import read_builds
from ..records.receipts import Basis, Receipt
from ..reporting import TaskError
from ..run import Run
from ..user_code import build_context, user_function
from ..warehouses.base import Session
from .decision import Decision, Keep, Observation, Occasion, Rebuild, decide
from .opened_files import loaded_files, noting_reads, users_files
from .python_purity import ANY_VARIABLE, ModuleUses, imported_packages, read_module
from .stamps import SETTINGS, data_stamp, signature_of, watcher_of

FINGERPRINT = "its fingerprint"
# How the names start of the inputs that are found in the function's code, or while it runs.
FILE = "the file "
VARIABLE = "the variable "
RUN_FIELD = "the run's "


class PythonCache:
    def __init__(self, spec: BuildSpec, run: Run, session: Session, inputs: Mapping[str, Location]) -> None:
        self.spec = spec
        self.run = run
        self.relation = session.relation(run.product["private_schema"], spec["table"])
        self.files = build_files(run.root / run.product["folder"], [(run.root / spec["file"]).parent])
        self.opened: set[str] = set()
        self.sources: dict[str, str] = {}
        self.started = time.time()
        self.seconds = 0.0

        builds = read_builds(session, run)
        watcher = watcher_of(run, session)
        self.stamps = {name: data_stamp(name, inputs, builds) for name in [*spec["needs"], *inputs]}
        self.stamps[SETTINGS] = digest_of(watcher.settings())
        self.table = Observation(builds.get(spec["table"]), is_cached=True, code=self.code_digest())
        if self.table.receipt:
            signature = signature_of(watcher, self.relation)
            self.table = replace(self.table, exists=bool(signature), signature=signature)

    def decide(self, context: Mapping[str, Any]) -> Decision:
        """No connection may be open, since the fingerprint may make its own."""
        occasion = Occasion(self.run.id, self.run.options)
        mode = self.run.options.cache_mode
        earlier = self.table.receipt.basis.inputs if self.table.receipt else {}
        stamps = {name: self.stamp(name) for name in earlier} | self.stamps

        decision = decide(self.table, stamps, occasion)
        if "fingerprint" in self.spec and not (mode == "ignore_fresh_input" and isinstance(decision, Keep)):
            self.sources = {FINGERPRINT: self.fingerprint(context)}
            decision = decide(self.table, stamps | self.sources, occasion)

        if isinstance(decision, Rebuild) and mode == "assert_no_fresh_input" and "reads_outside" in self.spec:
            raise TaskError(
                f"assert_no_fresh_input: building {self.spec['table']} would read an outside source; "
                f"{decision.reason}"
            )
        return decision

    @contextmanager
    def watching_the_build(self) -> Iterator[None]:
        started = time.monotonic()
        with noting_reads(self.opened):
            yield
        self.seconds = round(time.monotonic() - started, 3)

    def receipt(self, session: Session) -> Receipt:
        """Of the build that has just ended."""
        opened = users_files(self.opened, self.run.root)
        modules = reachable((path for path in opened if is_module(path)), self.imported_earlier)
        own_names = self.names_of(modules)
        uses = {self.label(path): read_module(path.read_bytes(), own_names) for path in modules}

        # A fingerprint stands for all the data that the function reads.
        files = modules if self.sources else [*modules, *opened]
        names = [FILE + self.label(path) for path in files if path not in self.files]
        names += [VARIABLE + name for module in uses.values() for name in module.variables]
        names += [RUN_FIELD + name for module in uses.values() for name in module.run_fields]
        inputs = self.stamps | {name: self.stamp(name) for name in names}

        signature = signature_of(watcher_of(self.run, session), self.relation)
        impurity = None if self.sources else self.impurity(uses, opened, session)
        for path in files:
            if path.exists() and path.stat().st_ctime > self.started:
                impurity = f"{self.label(path)} changed while it was built"
        return Receipt(
            self.table.code or "", Basis(inputs, self.sources, impurity), signature, True, self.seconds
        )

    def imported_earlier(self, module: Path) -> list[Path]:
        """The user's modules that it imports, which were not opened if the process had them already."""
        loaded = loaded_files(imported_packages(module.read_bytes()))
        return [path for path in users_files(loaded, self.run.root) if is_module(path)]

    def names_of(self, modules: list[Path]) -> set[str]:
        """Those that the user's modules may be imported by. A folder may be called as a library is."""
        names = {name for path in modules for name in (path.stem, *path.parent.parts)}
        loaded = {name: loaded_files([name]) for name in names - sys.stdlib_module_names}
        return {name for name, files in loaded.items() if not files or users_files(files, self.run.root)}

    def impurity(self, uses: Mapping[str, ModuleUses], opened: list[Path], session: Session) -> str | None:
        if "reads_outside" in self.spec:
            return "it may read an outside source, and has no fingerprint"
        for path, module in uses.items():
            if module.impurities:
                return f"{path} uses {module.impurities[0]}, and the table has no fingerprint"

        texts = [text for module in uses.values() for text in module.texts]
        texts.append(str([self.spec["params"], self.spec.get("attrs")]).replace("\\n", " "))
        scripts = [path for path in opened if path.suffix.lower() == ".sql" and path.is_file()]
        texts += [path.read_text("utf-8", "replace") for path in scripts]
        if word := watcher_of(self.run, session).impure_word("\n".join(texts)):
            return f"its SQL uses {word}, and the table has no fingerprint"
        return None

    def label(self, path: Path) -> str:
        """The same on every worker."""
        return str(path.relative_to(self.run.root) if path.is_relative_to(self.run.root) else path)

    def stamp(self, name: str) -> str | None:
        if name.startswith(FILE):
            return file_digest(self.run.root / name.removeprefix(FILE)) or "absent"
        if name == VARIABLE + ANY_VARIABLE:
            return digest_of(
                {key: text for key, text in os.environ.items() if not PASSING_VARIABLE.fullmatch(key)}
            )
        if name.startswith(VARIABLE):
            return digest_of(os.environ.get(name.removeprefix(VARIABLE)))
        if name.startswith(RUN_FIELD):
            return digest_of(self.run.id if name.endswith("run_id") else self.run.logical_date)
        return None

    def code_digest(self) -> str:
        product = self.run.product
        return digest_of(
            {os.path.relpath(path, self.run.root): file_digest(path) for path in self.files},
            [self.spec, product["inputs"], product.get("instance")],
            self.run.tasks.audits.get(f"audit_{self.spec['table']}"),
        )

    def fingerprint(self, context: Mapping[str, Any]) -> str:
        file, _, name = self.spec["fingerprint"].rpartition(":")
        with (
            noting_reads(self.opened),
            user_function(self.run.root, file, name) as function,
            ExitStack() as opened,
        ):
            wanted = inspect.signature(function).parameters
            takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in wanted.values())
            arguments = {
                key: value for key, value in self.spec["params"].items() if takes_any or key in wanted
            }
            if "context" in wanted:
                arguments["context"] = build_context(self.run, context, opened)
            result = function(**arguments)
            # The text of anything else may be cut short, or the same for other data.
            if result is None or hasattr(result, "shape") or inspect.isgenerator(result):
                kind = type(result).__name__
                raise TaskError(f"{name} returned {kind}; return text, a number, a date or a list")
            return digest_of(repr(result))


def is_module(path: Path) -> bool:
    return path.suffix == ".py" and path.is_file()
