"""Random histories of a small project: no PII reaches a reader, and all else is as plain dbt has it.

For more of them: PII_HISTORY_SEEDS=10-40 pytest tests/stories/test_pii_histories.py
"""

import json
import os
import random
import re
import shutil
import sys
from collections import Counter, defaultdict

import pytest

from tests.support.changing_project import SECRET, TEAM_CHANGES, ChangingProject
from tests.support.port_reader import PortReader
from tests.support.postgres import PostgresRepo
from tests.support.repo import Repo, Result

FIRST_SEED, LAST_SEED = map(int, os.environ.get("PII_HISTORY_SEEDS", "0-2").split("-"))
STEPS = int(os.environ.get("PII_HISTORY_STEPS", "6"))
MOST_REFUSALS = 10  # of one step


@pytest.mark.long
@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
def test_no_history_shows_pii_or_changes_another_column(seed, tmp_path, request):
    if seed % 3:
        port = request.getfixturevalue("postgres_port")
        repo, plain = (PostgresRepo(tmp_path / name / "repo", port) for name in ("dpb", "plain"))
    else:
        repo, plain = (Repo(tmp_path / name / "repo") for name in ("dpb", "plain"))
    chance = random.Random(seed)
    history = History(chance, repo, plain)
    # One step has none of the team's changes, and so may leave out dpb generate.
    busy = chance.sample(range(1, STEPS), STEPS - 2)
    step_of = {change: chance.choice(busy) for change in TEAM_CHANGES}
    rolls_back = {step_of[chance.choice(TEAM_CHANGES[:3])], chance.randrange(1, STEPS)}
    for number in range(STEPS):
        history.step(number, [change for change in TEAM_CHANGES if step_of[change] == number])
        if number in rolls_back:
            history.roll_back()
    assert history.happened >= {*TEAM_CHANGES, "take_over", "prune", "rollback"}


class History:
    """One project, built by dpb in one database and by plain dbt in another."""

    def __init__(self, chance, repo, plain):
        self.chance = chance
        self.repo = repo.with_dbt({}, f"warehouse: {repo.warehouse}\norchestrator: local")
        self.plain = plain.with_dbt({}, settings=False)
        self.project = ChangingProject(chance)
        self.reader = PortReader(repo)
        self.maskable = defaultdict(set)
        self.generated = {}  # product -> its models, as of the last dpb generate
        self.is_generated = False
        self.full_refresh = False
        self.has_plain_dbt_failed = False
        self.published_as = {}  # product -> the name under which it last published
        self.taking_over = set()
        self.has_consumer_view = False  # which holds a generation
        self.given_nulls = set()  # the models that a masked consumer has built
        self.before_last_publish = {}  # what the reader saw, before crm's
        self.happened = set()  # the kinds of step that have gone through
        self.load(
            f"create schema raw; create table raw.people (id int, {' text, '.join(self.project.source)} text)"
        )

    def load(self, sql):
        self.repo.rows(sql)
        self.plain.rows(sql)

    def step(self, number, team_changes):
        project = self.project
        project.run_vars = {"floor": self.chance.choice([-9, -8])} if self.chance.random() < 0.5 else {}
        for model in project.models.values():  # a review of its inputs is of the SQL as it was
            model.reviewed = [entry for entry in model.reviewed if entry.startswith("rows.")]
        changes = [project.change() for _ in range(self.chance.randint(1, 4) if number else 0)]
        if team_changes and "ads" not in project.products:
            team_changes = [*team_changes, "add_consumer"]
        # A product that is retired is not renamed as well.
        for change in sorted(team_changes, key=lambda change: change != "retire_consumer"):
            getattr(project, change)()
            project.repair()
        self.full_refresh = self.chance.random() < 0.15
        generates = not number or bool(team_changes) or self.chance.random() < 0.4
        print(f"step {number}: {changes + team_changes}, {self.full_refresh=}, {generates=}")

        secret = project.secret_columns(generates)
        values = ", ".join(
            f"'{SECRET if name in secret else 'open'} {name} {number}'" for name in project.source
        )
        insert = f"insert into raw.people values (1, {values}), ({number + 2}, {values})"
        self.load("; ".join([*project.source_changes, "delete from raw.people", insert]))
        project.source_changes.clear()

        self.publish(generates)
        kept = self.plain.columns("snaps.snap")
        project.in_snapshot = [name for name in kept if name != "id" and not name.startswith("dbt_")]
        if {"retire_consumer", "rename_product"} & set(team_changes):
            self.prune()
        self.reader.make_views()
        self.check_other_columns()
        self.happened.update(team_changes)

    def publish(self, generates):
        for _ in range(MOST_REFUSALS):
            refusal = self.try_to_publish(generates)
            self.reader.check()
            if not refusal:
                return
            print(
                "  refused:",
                *re.findall(r"(?m)^.*(?:error:|\.yaml:\d+: (?!note)|\.sql:\d).{0,200}\n?.{0,200}", refusal),
            )
            generates = self.do_as_told(refusal)
        pytest.fail(f"doing what the messages say did not publish:\n{refusal}")

    def try_to_publish(self, generates):
        """Returns what dpb said, if it refused."""
        products = self.project.products
        self.write_files()
        self.project.note_maskable(self.maskable)
        self.is_generated = generates
        if self.project.is_consumer_masked:
            self.given_nulls.update(model.name for model in self.project.tables_of("ads"))
        if generates:
            if (result := self.repo.invoke("generate")).code:
                return result.text
            self.generated = {product: self.project.tables_of(product) for product in products}

        options = ["--vars", json.dumps(self.project.run_vars), *["--full-refresh"] * self.full_refresh]
        built = []
        before = self.reader.check()
        for product, name in products.items():
            result = self.run(name, *options, *["--take-over"] * (name in self.taking_over))
            if result.dbt_nodes():
                built += [model.dbt_name for model in self.generated[product]]
            if result.code:
                break
            self.note_publish(product, before)
        if built:
            dbt = self.plain.start("dbt", "build", "--select", *built, *options)
            dbt.communicate()
            self.has_plain_dbt_failed = bool(dbt.returncode)
        return result.text if result.code else None

    def run(self, name, *options):
        script = f"generated/{name}.py"
        process = self.repo.start(sys.executable, script, *options, DPB_CONNECTION_WAREHOUSE=self.repo.url)
        output = process.communicate()
        result = Result(process.returncode, *output)
        assert "Traceback" not in result.text, result.text
        return result

    def note_publish(self, product, before):
        name = self.project.products[product]
        if self.published_as.get(product, name) != name:
            assert name in self.taking_over
            self.happened.add("take_over")
        self.taking_over.discard(name)
        self.published_as[product] = name
        if product == "crm":
            self.before_last_publish = before
        else:
            self.has_consumer_view = self.project.models["report"].materialized == "view"

    def write_files(self):
        for repo in (self.repo, self.plain):
            for path in repo.root.glob("models/*.sql"):
                path.unlink()
        shutil.rmtree(self.repo.root / "dataproducts", ignore_errors=True)
        self.plain.write(self.project.files(is_plain=True))
        files = self.project.files()
        readers = {"readers": ["analyst"]} if self.repo.warehouse == "postgres" else {}
        for product, name in self.project.products.items():
            files[f"dataproducts/{name}/dataproduct.yaml"] = self.project.product_file(product, readers)
        self.repo.write(files)

    def prune(self):
        """It leaves nothing of a product that is gone, and takes nothing from the others."""
        products = self.project.products
        gone = () if "ads" in products else ("ads_v1",)
        before = {view: rows for view, rows in self.reader.check().items() if not view.startswith(gone)}
        if gone and self.has_consumer_view and "ads" in self.published_as:
            status = self.repo.invoke("status").text
            assert re.search(rf"\b{self.published_as['ads']}\b", status), status
        self.repo.dpb("prune", "--yes")
        assert self.reader.check() == before
        homes = "select distinct table_schema from information_schema.tables where table_schema like '%_dpb'"
        assert {home for (home,) in self.repo.rows(homes)} == {f"{name}_dpb" for name in products.values()}
        self.published_as = {product: self.published_as[product] for product in products}
        self.happened.add("prune")

    def roll_back(self):
        products = self.project.products
        result = self.repo.invoke("rollback", products["crm"])
        print("rollback:", result.text)
        if result.code and self.reader.gives_way(result.text):
            result = self.repo.invoke("rollback", products["crm"])
        assert not result.code, result.text
        self.reader.check_rolled_back(self.before_last_publish, result.text)
        self.happened.add("rollback")
        if "ads" in products:  # it may fail on the old columns, but must not publish what they hide
            self.run(products["ads"], "--vars", json.dumps(self.project.run_vars))
            self.reader.check()
            for model in self.generated["ads"]:
                if model.materialized == "incremental":  # which plain dbt has not given the old rows
                    self.load(f"drop table {self.built_table(model)} cascade")

    def do_as_told(self, refusal):
        """Fails if the cause is not a named one. Returns whether to run dpb generate."""
        project = self.project
        called = project.model_called
        if "--take-over" in refusal:
            self.take_over(refusal)
        elif self.reader.gives_way(refusal):
            pass
        elif "the port masks more than dpb generate found" in refusal and not self.full_refresh:
            self.full_refresh = True
        elif "pii_products" in refusal and project.is_consumer_masked:
            project.is_consumer_masked = False
        elif re.search(r"has no column \w+, which the view steady_v1", refusal) and not self.full_refresh:
            self.full_refresh = True  # an incremental model has not added it
        elif found := re.search(
            r"(\w+) reads PII.* cannot be traced, since it matches columns by position", refusal
        ):
            called(found[1]).lists_columns = True
        elif found := re.search(r"(\w+) reads PII.* since it reads a column (\w+) that none of its", refusal):
            self.review_inputs(called(found[1]), refusal)
        elif found := re.search(r"the var (\w+_column) has another value than PII was traced with", refusal):
            if found[1] in project.run_vars:
                project.project_vars[found[1]] = project.run_vars[found[1]]
        elif re.search("(are stale|has changed); run dpb generate", refusal) and not self.is_generated:
            pass
        elif found := re.search(
            r"(?:raw\.people|again\.folk) has no column (\w+), which \S+ marks as PII", refusal
        ):
            project.source_marks.discard(found[1])
            if found[1] in project.renamed:
                project.source_marks.add(project.renamed.pop(found[1]))
            else:
                assert not self.is_generated
        elif found := re.search(r"(\w+) has no column (\w+), which .*mark", refusal):
            self.mend_mark(called(found[1]), found[2])
        elif "dbt failed on" in refusal and self.has_plain_dbt_failed and not self.full_refresh:
            self.full_refresh = True
        elif found := re.search(r"(\w+) matches PII by position .* in place of its \*", refusal):
            if self.chance.random() < 0.5:
                called(found[1]).lists_columns = True
            else:
                self.full_refresh = True
        elif found := re.search(r"Write `columns: \[(.*)\]` in tables/(\w+)\.yaml", refusal):
            called(found[2]).file_marks.update(re.findall(r"name: (\w+)", found[1]))
        elif found := re.search(r"the input crm_v1\.(\w+) has a new PII mark, on (.*?); run dpb", refusal):
            if self.is_generated:
                project.models[found[1]].file_marks.update(found[2].split(", "))
        elif found := re.search(r"(\w+) has rows that may hold PII .* `pii_reviewed: \[(\S+)\]`", refusal):
            self.refresh_or_review(called(found[1]), found[2])
        else:
            pytest.fail(f"refused for no named cause:\n{refusal}")
        return True

    def take_over(self, refusal):
        renamed = {
            self.published_as.get(product, name): name for product, name in self.project.products.items()
        }
        old = next(old for old, name in renamed.items() if old != name)
        assert re.search(rf"\b{old}\b", refusal), refusal
        status = self.repo.dpb("status", code=1).text
        assert "--take-over" in status, status
        self.taking_over.add(renamed[old])

    def review_inputs(self, model, refusal):
        """For a model that reads a column which only the snapshot's old rows have."""
        flows = self.project.flows(model)
        model.file_marks.update(name for read, name, _ in flows if read in self.maskable[model.parent])
        model.reviewed += re.search(r"pii_reviewed: \[((?:built_)?snap\..*)\]", refusal)[1].split(", ")

    def mend_mark(self, model, column):
        if column in self.project.columns(model.name):  # which an incremental model has not added
            self.full_refresh = True
        else:
            model.marks.discard(column)
            model.file_marks.discard(column)

    def refresh_or_review(self, model, rows):
        if model.materialized != "snapshot" and self.chance.random() < 0.5:
            self.full_refresh = True
            return
        relation = self.built_table(model)
        for row in self.repo.rows(f"select * from {relation}"):
            cells = zip(self.repo.columns(relation), row, strict=True)
            model.file_marks.update(column for column, value in cells if SECRET in str(value))
        model.reviewed.append(rows)

    def built_table(self, model):
        schema = "snaps" if model.name == "snap" else self.repo.output.get("schema", "main")
        return f"{schema}.{model.dbt_name}"

    def check_other_columns(self):
        assert not self.has_plain_dbt_failed
        if self.full_refresh and self.is_generated:
            lasting = ["snap", "snapped", *["report"] * ("ads" not in self.generated)]
            self.maskable = defaultdict(set, {name: self.maskable[name] for name in lasting})
            self.project.note_maskable(self.maskable)
        seen = self.reader.check()
        for product, models in self.generated.items():
            for model in (model for model in models if model.name != "staged"):
                view = f"{product}_v1.{model.name}"
                has_nulls = any if model.name in self.given_nulls else all
                masked = {
                    name
                    for name in self.maskable[model.name]
                    if has_nulls(row.get(name) is None for row in seen[view])
                }
                columns = self.plain.columns(self.built_table(model))
                compared = [name for name in columns if name not in masked and not name.startswith("dbt_")]
                expected = self.plain.rows(f"select {', '.join(compared)} from {self.built_table(model)}")
                rows = [tuple(row[name] for name in compared) for row in seen[view]]
                assert Counter(rows) == Counter(expected), f"{view} {compared}"
