"""Counting the rows that break each rule of a Python table."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from .inputs.places import input_places, input_relations
from .product import AuditSpec, RuleSpec
from .records.builds import built_relations
from .reporting import TaskError, counted
from .run import Run
from .run_records import BrokenCheck
from .warehouses.base import Session

RULES_PER_SCAN = 200
Counts = dict[str, int | str]  # for each rule, the rows that break it, or why it could not run


class Findings(NamedTuple):
    counts: Counts
    failures: list[str]
    warnings: list[str]


class Audit:
    def __init__(self, spec: AuditSpec, run: Run, session: Session, copies: Mapping[str, str] = {}) -> None:
        """`copies` are relations that stand in for tables of the product."""
        self.table = spec["table"]
        self.rules = spec["rules"]
        self.run = run
        self.session = session
        others = {rule["to"] for rule in self.rules if "to" in rule}
        self.relations = built_relations(session, run, [self.table, *(others - run.product["inputs"].keys())])
        if others & run.product["inputs"].keys():
            self.relations |= input_relations(session, input_places(session, run))
        self.relations |= copies

    def findings(self) -> Findings:
        found = Findings(self.counts(), [], [])
        for rule in self.rules:
            title = self.title(rule)
            count = found.counts[rule["name"]]
            if isinstance(count, str):
                found.failures.append(f"{title} could not run: {count}")
            elif count:
                texts = found.failures if rule["severity"] == "error" else found.warnings
                texts.append(f"{title} is broken by {counted(count, 'row')}")
        return found

    def title(self, rule: RuleSpec) -> str:
        subject = ".".join(filter(None, (self.table, rule.get("column"))))
        return f"{rule['name']} ({rule['rule']} on {subject})"

    def report(self, counts: Counts) -> None:
        """Add the broken rules to the task's report, and log those that only warn."""
        for rule in self.rules:
            if count := counts[rule["name"]]:
                check = BrokenCheck(
                    check_id=f"{self.table}.{rule['name']}",
                    name=self.title(rule),
                    severity=rule["severity"] if isinstance(count, int) else "error",
                    breaking_rows=count if isinstance(count, int) else None,
                    relations={
                        name: self.relations[name] for name in (self.table, rule.get("to", self.table))
                    },
                )
                self.run.report_broken(check)

    def sql(self, rule: RuleSpec, text: str) -> str:
        return text.format(this=self.relations[self.table], to=self.relations[rule.get("to", self.table)])

    def counts(self) -> Counts:
        scanned = [rule for rule in self.rules if "scan" in rule]
        batches = [
            scanned[start : start + RULES_PER_SCAN] for start in range(0, len(scanned), RULES_PER_SCAN)
        ]
        batches += [[rule] for rule in self.rules if "scan" not in rule]
        at_once = min(self.run.warehouse.tasks_at_once, len(batches))
        if at_once == 1 or self.session.is_in_transaction:
            results = [self.count_together(self.session, batch) for batch in batches]
        else:
            with ThreadPoolExecutor(at_once) as pool:
                results = list(pool.map(self.count_apart, batches))
        return {name: count for result in results for name, count in result.items()}

    def count_apart(self, rules: Sequence[RuleSpec]) -> Counts:
        with self.run.warehouse.session() as session:
            return self.count_together(session, rules)

    def count_together(self, session: Session, rules: Sequence[RuleSpec]) -> Counts:
        first = rules[0]
        # A proof may fail for a type that it does not suit, and that would end a transaction.
        if not session.is_in_transaction and self.is_proved(session, first):
            return {first["name"]: 0}

        if "count" in first:
            sql = self.sql(first, first["count"])
        else:
            items = ",\n".join(self.sql(rule, rule["scan"]) for rule in rules)
            sql = f"select {items} from {self.relations[self.table]} as checked"
        try:
            return {rule["name"]: count for rule, count in zip(rules, session.rows(sql)[0], strict=True)}
        except session.error as error:
            if session.is_in_transaction:
                raise TaskError(
                    f"the rules of {self.table} could not run: {session.without_values(sql, error)}"
                ) from None
            if len(rules) == 1:
                return {first["name"]: session.without_values(sql, error)}
        return {name: count for rule in rules for name, count in self.count_together(session, [rule]).items()}

    def is_proved(self, session: Session, rule: RuleSpec) -> bool:
        for proof in rule.get("proofs", ()):
            try:
                return bool(session.value(self.sql(rule, proof)))
            except session.error:
                continue
        return False
