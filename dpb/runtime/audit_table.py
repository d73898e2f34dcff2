"""The step `audit_<table>`: count the rows that break each rule."""

from dpb.runtime.builds import built_relations, input_relations, open_records, record_checks
from dpb.runtime.product import AuditSpec, RuleSpec
from dpb.runtime.reporting import TaskError, counted
from dpb.runtime.run import Run
from dpb.runtime.warehouse import Session


def step_audit_table(spec: AuditSpec, run: Run) -> dict[str, int] | None:
    if run.options.access_only:
        return None
    with run.warehouse.turn(run.product["dpb_schema"], run.task), run.warehouse.session() as session:
        open_records(session, run)
        record_checks(session, run, "built")
        audit = Audit(spec, run, session)
        counts, failures = {}, []
        for rule in spec["rules"]:
            subject = ".".join(filter(None, (spec["table"], rule.get("column"))))
            title = f"{rule['name']} ({rule['rule']} on {subject})"
            try:
                count = counts[rule["name"]] = audit.count(rule)
            except TaskError as error:
                failures.append(f"{title} could not run: {error}")
                continue
            if count and rule["severity"] == "error":
                failures.append(f"{title} is broken by {counted(count, 'row')}")
            elif count:
                run.log.warning(f"{title} is broken by {counted(count, 'row')}")
        if failures:
            raise TaskError("\n  ".join([f"{spec['table']} failed its audit:", *failures]))
        record_checks(session, run, "passed")
    run.log.info(f"{spec['table']} passed its audit of {counted(len(counts), 'rule')}")
    return counts


class Audit:
    def __init__(self, spec: AuditSpec, run: Run, session: Session) -> None:
        self.spec, self.run, self.session = spec, run, session
        inputs = input_relations(session, run)
        others = [rule["to"] for rule in spec["rules"] if "to" in rule and rule["to"] not in inputs]
        self.relations = inputs | built_relations(session, run, [spec["table"], *others])

    def count(self, rule: RuleSpec) -> int:
        table = self.spec["table"]
        sql = self.run.sql[f"{table}: {rule['name']}"].format(
            this=self.relations[table], to=self.relations[rule.get("to", table)]
        )
        try:
            return int(self.session.rows(sql)[0][0])
        except self.run.warehouse.error as error:
            raise TaskError(self.without_values(sql, error)) from None

    def without_values(self, sql: str, error: Exception) -> str:
        """An error that comes from a row may quote it. One that comes with no row read cannot."""
        try:
            self.session.rows(f"select * from ({sql}\n) as audit limit 0")
        except self.run.warehouse.error as mistake:
            return str(mistake).splitlines()[0]
        return f"{type(error).__name__} while reading the rows (the message is withheld: it may quote one)"
