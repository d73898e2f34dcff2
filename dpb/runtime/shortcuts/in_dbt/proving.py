"""Proofs, within `dbt build`. Each test keeps its node, its place in the order, and its result.

When dbt comes to a test, one query settles it and the table's other tests that could run now. A test that the
query clears is given a pass. Any other test is compiled and run by dbt, so every failure is dbt's own.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import jinja2
from dbt.artifacts.schemas.results import collect_timing_info
from dbt.task.build import BuildTask
from dbt.task.test import TestResultData

from ...shared_sql import proof_files
from ..request import LongWay, Request
from .provable import Claim, Claims

TESTS_PER_PROOF = 100
PATIENCE_SECONDS = 0.02


class Proved(NamedTuple):
    sql: str  # the test's own
    response: dict[str, Any]


def install_proofs(request: Request) -> None:
    execute_nodes: Any = BuildTask.execute_nodes

    def execute_with_proofs(task: Any) -> Any:
        try:
            prover = Prover(task, Claims(task.config, task.manifest, request))
        except LongWay as reason:
            request.note(f"no proofs, so dbt runs each test by itself: {reason}")
            return execute_nodes(task)
        task.get_runner = partial(prover.get_runner, task.get_runner)
        task._cancel_connections = partial(prover.cancel, task._cancel_connections)
        results = execute_nodes(task)
        if prover.tests:
            request.note(f"{prover.passes:,} of {prover.tests:,} tests were proved; dbt ran the others")
        for error, tests in prover.failures.items():
            request.note(f"no proof of {tests:,} of the tests, so dbt ran them: it gave {error}")
        return results

    BuildTask.execute_nodes = execute_with_proofs  # type: ignore[method-assign]


class Table:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.untried: dict[str, Any] = {}  # the tests that no proof has covered, by id


class Prover:
    def __init__(self, task: Any, claims: Claims) -> None:
        self.task = task
        self.claims = claims
        self.table_of: dict[str, Table] = {}
        self.proved: dict[str, Proved] = {}
        self.failures: Counter[str] = Counter()  # of tests whose proof could not run, by the kind of error
        self.skipped: set[str] = set()  # dbt forgets these as it hands them out
        self.compiling = threading.Lock()
        self.is_cancelled = False

        tests = [node for node in task._flattened_nodes if node.resource_type == "test"]
        self.tests = len(tests)
        tables: dict[str, Table] = defaultdict(Table)
        for test in filter(claims.is_provable, tests):
            table = tables[getattr(test, "attached_node", None) or test.depends_on.nodes[0]]
            table.untried[test.unique_id] = test
            self.table_of[test.unique_id] = table

    @property
    def passes(self) -> int:
        return len(self.proved)

    def get_runner(self, dbts_runner: Callable[[Any], Any], node: Any) -> Any:
        runner = dbts_runner(node)
        if self.is_skipped(node.unique_id):
            self.skipped.add(node.unique_id)
        if node.unique_id in self.table_of:
            runner.compile_and_execute = partial(self.run_test, runner, runner.compile_and_execute)
        return runner

    def is_skipped(self, node_id: str) -> bool:
        return node_id in self.task._skipped_children or node_id in self.skipped

    def cancel(self, cancel_queries: Callable[[Any], None], pool: Any) -> None:
        self.is_cancelled = True
        cancel_queries(pool)

    def run_test(self, runner: Any, dbts_way: Callable[[Any, Any], Any], manifest: Any, progress: Any) -> Any:
        test = runner.node
        with collect_timing_info("execute", progress.timing.append):
            self.prove_others_meanwhile(runner.adapter, self.table_of[test.unique_id])
            self.settle(runner.adapter, test.unique_id)
        if self.is_cancelled:  # a query that started now would not be cancelled
            raise RuntimeError("the run was cancelled")
        if not (proved := self.proved.get(test.unique_id)):
            progress.timing.clear()
            return dbts_way(manifest, progress)
        test.compiled_code = proved.sql
        test.compiled = True
        test.extra_ctes_injected = True
        return runner.build_test_run_result(test, TestResultData(0, False, False, proved.response))

    def prove_others_meanwhile(self, adapter: Any, table: Table) -> None:
        """dbt hands out a table's tests together, so all of its threads would wait for one proof."""
        while not table.lock.acquire(timeout=PATIENCE_SECONDS):
            if other := self.waiting_test():
                self.settle(adapter, other)
        table.lock.release()

    def waiting_test(self) -> str | None:
        """One that dbt has lined up, of a table that no thread is at."""
        queue = self.task.job_queue
        with queue.lock:
            lined_up = [key for key in queue.in_progress if not self.is_skipped(key)]
        for key in lined_up:
            table = self.table_of.get(key)
            if table and key in table.untried and not table.lock.locked():
                return str(key)
        return None

    def settle(self, adapter: Any, test_id: str) -> None:
        table = self.table_of[test_id]
        with table.lock:
            if test_id in table.untried and not self.is_cancelled:
                self.prove(adapter, self.take_ready(table, test_id))

    def take_ready(self, table: Table, first: str) -> list[Any]:
        """The tests that dbt would be free to run at this moment. One may still wait for another table."""
        queue = self.task.job_queue
        with queue.lock:
            ready = [key for key in table.untried if key in queue.graph and not queue.graph.in_degree(key)]
        others = [key for key in ready if key != first and not self.is_skipped(key)]
        return [table.untried.pop(key) for key in [first, *others][:TESTS_PER_PROOF]]

    def prove(self, adapter: Any, tests: Sequence[Any]) -> None:
        try:
            with adapter.connection_named(tests[0].unique_id, tests[0]):
                with self.compiling:
                    claims = {f"test_{number}": self.claims.of(test) for number, test in enumerate(tests)}
                response, answer = adapter.execute(
                    proof_sql(claims, adapter.type()), auto_begin=True, fetch=True
                )
            breaks = dict(zip(map(str.lower, answer.column_names), answer.rows[0], strict=True))
        except Exception as error:  # whichever test is at fault will say so when dbt runs it
            self.failures[type(error).__name__] += len(tests)  # its message may quote a value
            return
        for test, (name, claim) in zip(tests, claims.items(), strict=True):
            if breaks[name] == 0:
                self.proved[test.unique_id] = Proved(claim.sql, response.to_dict(omit_none=True))


def proof_sql(claims: Mapping[str, Claim], dialect: str) -> str:
    tests = [{"name": name, **claim._asdict()} for name, claim in claims.items()]
    return str(sql_macros()["proof_of_tests"](tests, dialect))


@cache
def sql_macros() -> dict[str, Any]:
    source = "\n".join(path.read_text("utf-8") for path in proof_files())
    macros: dict[str, Any] = {}
    jinja = jinja2.Environment(extensions=["jinja2.ext.do"])  # as dbt has it
    macros.update(vars(jinja.from_string(source, globals={"dpb": macros}).module))
    return macros
