"""A small dbt project of two products that changes at random, and knows where its PII may be."""

import json
from dataclasses import dataclass, field

SECRET = "SECRET"
NAMES = ["email", "phone", "town", "contact", "note", "label", "alias", "extra"]
PARENTS = {
    "staged": "people",
    "hist": "staged",
    "mart": "hist",
    "snap": "staged",
    "snapped": "snap",
    "report": "hist",
}
STORED = ["table", "view", "incremental", "incremental", "incremental"]
# What a team does now and then. Each is a method that takes no model.
TEAM_CHANGES = [
    "rename_product",
    "rename_model",
    "rename_column",
    "retire_consumer",
    "name_source_twice",
    "name_model_twice",
]


@dataclass
class Item:
    """A column of a select list."""

    name: str
    kind: str  # copy, computed, constant or var
    reads: str  # a column of the parent; for a var, its default


@dataclass
class Model:
    name: str  # its first, which its view in the port keeps
    materialized: str
    shape: str  # list; star, with its items after the *; or union, of its items with the parent's *
    items: list[Item]
    on_schema_change: str = "append_new_columns"
    product: str = "crm"
    lists_columns: bool = False  # in place of a union's *
    marks: set[str] = field(default_factory=set)  # in dbt
    file_marks: set[str] = field(default_factory=set)
    reviewed: list[str] = field(default_factory=list)
    suffix: str = ""  # from a rename
    reads_second_name: bool = False  # of its parent

    @property
    def dbt_name(self):
        return self.name + self.suffix

    @property
    def parent(self):
        return PARENTS[self.name]

    @property
    def var(self):
        return f"{self.name}_column"


class ChangingProject:
    def __init__(self, chance):
        self.chance = chance
        self.source = ["email", "phone", "town"]
        self.source_marks = {"email"}
        self.renamed = {}  # a marked column that the loader renamed -> its new name
        self.source_changes = []  # statements that the loader has yet to run
        self.in_snapshot = []  # the columns that the snapshot has, whatever its SQL selects
        self.project_vars = {}
        self.run_vars = {}
        self.new_names = (f"c{number}" for number in range(10_000))
        self.products = {"crm": "crm", "ads": "ads"}  # its first name, which its port keeps -> today's
        self.is_consumer_masked = chance.random() < 0.5
        self.marking_source = "raw"  # which of the source's two names has the marks
        self.models = {}
        for name in PARENTS:
            self.models[name] = model = Model(name, "table", "star", [])
            self.reshape(model)
            self.rematerialize(model)
        self.models["report"].product = "ads"
        self.models["report"].materialized = chance.choice(["view", self.models["report"].materialized])

    def model_called(self, dbt_name):
        return next(model for model in self.models.values() if model.dbt_name == dbt_name)

    def columns(self, table):
        """As the SQL has them, after `id`."""
        if table == "people":
            return self.source
        model = self.models[table]
        passed = self.columns(model.parent) if model.shape == "star" else []
        return [*passed, *(item.name for item in model.items)]

    def readable(self, model):
        """The columns that a model can name."""
        old = self.in_snapshot if model.parent == "snap" else []
        return list(dict.fromkeys([*self.columns(model.parent), *old]))

    def free_name(self, model=None):
        """A name after a * is new, since the parent may still have any column that it once had."""
        if model and model.shape == "star":
            return next(self.new_names)
        taken = [item.name for item in model.items] if model else [*self.source, *self.source_marks]
        return self.chance.choice([name for name in NAMES if name not in taken] or [next(self.new_names)])

    def new_item(self, model, name):
        kinds = ["copy", "copy", "copy", "computed", "constant"]
        if all(item.kind != "var" for item in model.items):
            kinds.append("var")
        return Item(name, self.chance.choice(kinds), self.chance.choice(self.readable(model)))

    # The changes.

    def change(self):
        """Makes one change, and says which."""
        model = self.models[self.chance.choice([*PARENTS, "hist", "staged"])]
        edits = [self.replace_item, self.replace_item, self.replace_item, self.add_item, self.drop_item]
        edits += [self.move_item, self.rename_item, self.reshape, self.rematerialize, self.toggle_mark]
        edits += [self.set_var, self.set_var, self.toggle_source_mark, self.rename_in_source]
        edits += [self.add_to_source, self.move_to_other_product]
        edit = self.chance.choice(edits)
        edit(model)
        self.repair()
        return f"{edit.__name__} {model.name}"

    def replace_item(self, model):
        if model.items:
            number = self.chance.randrange(len(model.items))
            model.items[number] = self.new_item(model, model.items[number].name)

    def add_item(self, model):
        place = self.chance.randint(0, len(model.items))
        model.items.insert(place, self.new_item(model, self.free_name(model)))

    def drop_item(self, model):
        if len(model.items) > 1:
            model.items.remove(self.chance.choice(model.items))

    def move_item(self, model):
        self.chance.shuffle(model.items)

    def rename_item(self, model):
        if model.items:
            self.chance.choice(model.items).name = self.free_name(model)

    def reshape(self, model):
        shapes = ["list", "list", "star"] if model.parent == "snap" else ["list", "list", "star", "union"]
        model.shape = self.chance.choice(shapes)
        model.lists_columns = False
        model.items = []
        count = {"list": 3, "star": self.chance.randint(0, 1), "union": len(self.columns(model.parent))}
        for _ in range(count[model.shape]):
            self.add_item(model)

    def rematerialize(self, model):
        kinds = {"snap": ["snapshot"], "staged": [*STORED, "ephemeral", "view"]}.get(model.name, STORED)
        model.materialized = self.chance.choice(kinds)
        model.on_schema_change = self.chance.choice(["ignore", "append_new_columns", "append_new_columns"])

    def toggle_mark(self, model):
        model.marks ^= {self.chance.choice(self.columns(model.name))}

    def toggle_source_mark(self, model):
        column = self.chance.choice(self.source)
        if column not in self.renamed.values():
            self.source_marks ^= {column}

    def set_var(self, model):
        """For one run, or in dbt_project.yml."""
        model = self.chance.choice([model for model in self.models.values() if has_var(model)] or [model])
        place = self.chance.choice([self.project_vars, self.run_vars])
        place[model.var] = self.chance.choice(self.columns(model.parent))

    def rename_in_source(self, model):
        """The loader tells no one, so a mark stays on the old name."""
        old = self.chance.choice(self.source)
        new = self.free_name()
        self.source[self.source.index(old)] = new
        self.source_changes.append(f"alter table raw.people rename column {old} to {new}")
        marked = next((mark for mark, name in self.renamed.items() if name == old), old)
        if marked in self.source_marks:
            self.renamed[marked] = new

    def add_to_source(self, model):
        self.source.append(self.free_name())
        self.source_changes.append(f"alter table raw.people add column {self.source[-1]} text")

    def move_to_other_product(self, model):
        mart = self.models["mart"]
        mart.product = "ads" if mart.product == "crm" and "ads" in self.products else "crm"

    def rename_product(self):
        product = self.chance.choice(["crm", *self.products])
        self.products[product] = f"{product}_{next(self.new_names)}"

    def rename_model(self):
        model = self.models[self.chance.choice(["staged", "hist", "hist", "mart", "snapped", "report"])]
        model.suffix = f"_{next(self.new_names)}"
        model.reviewed = []

    def rename_column(self):
        """With all that names it. It is one that the consumer's view reads."""
        model, report = self.models["hist"], self.models["report"]
        if not model.items:
            self.add_item(model)
            self.repair()
        read = [item for item in model.items if item.name in {read for read, _, _ in self.flows(report)}]
        item = self.chance.choice(read or model.items)
        old, item.name = item.name, next(self.new_names)
        for marks in (model.marks, model.file_marks):
            if old in marks:
                marks ^= {old, item.name}
        for child in (report, self.models["mart"]):
            for its_item in (found for found in child.items if found.reads == old):
                its_item.reads = item.name

    def retire_consumer(self):
        del self.products["ads"]
        self.models["mart"].product = "crm"

    def add_consumer(self):
        """With the retired one's model, whose old table dbt finds."""
        self.products["ads"] = f"ads_{next(self.new_names)}"
        self.is_consumer_masked = self.chance.random() < 0.5

    def name_source_twice(self):
        """The marks are on the name that no model reads."""
        is_read = self.models["staged"].reads_second_name = self.chance.random() < 0.7
        self.marking_source = "raw" if is_read else "again"

    def name_model_twice(self):
        can_be_named = ["snapped"] + ["hist"] * (self.models["staged"].materialized != "ephemeral")
        self.models[self.chance.choice(can_be_named)].reads_second_name = True

    def repair(self):
        """What anyone would edit along with a change, for the SQL to be valid."""
        for model in self.models.values():
            available = self.columns(model.parent)
            while model.shape == "union" and len(model.items) < len(available):
                self.add_item(model)
            if model.shape == "union":
                del model.items[len(available) :]
            for item in model.items:
                if item.reads not in self.readable(model):
                    item.reads = self.chance.choice(available)
            for place in (self.project_vars, self.run_vars):
                if place.get(model.var) not in available:
                    place.pop(model.var, None)
            model.marks &= set(self.columns(model.name))
        if self.models["staged"].materialized == "ephemeral":
            self.models["hist"].reads_second_name = False

    # Where PII is.

    def flows(self, model):
        """(parent's column, own column, how) for each way that a value may pass. `copy` is for certain."""
        available = self.columns(model.parent)
        if model.shape == "union":
            return [(read, item.name, "union") for read, item in zip(available, model.items, strict=True)]
        found = [(name, name, "copy") for name in available] if model.shape == "star" else []
        for item in model.items:
            reads = {item.reads}
            if item.kind == "var":
                reads |= {place.get(model.var, item.reads) for place in (self.project_vars, self.run_vars)}
            found += [(read, item.name, item.kind) for read in reads if item.kind != "constant"]
        return found

    def marked_upwards(self, ways):
        """By table: its marks, and the columns that a marked one is made from in one of these ways."""
        marked = {name: model.marks | model.file_marks for name, model in self.models.items()}
        marked |= {name: set() for name, model in self.models.items() if model not in self.in_repo()}
        marked["people"] = {self.renamed.get(mark, mark) for mark in self.source_marks}
        for model in reversed(self.models.values()):
            flows = self.flows(model)
            marked[model.parent] |= {
                read for read, name, how in flows if how in ways and name in marked[model.name]
            }
        return marked

    def secret_columns(self, is_generated):
        """Of the source. Only generation can take a mark up from a copy."""
        return self.marked_upwards({"copy"} if is_generated else set())["people"]

    def note_maskable(self, maskable):
        """Adds, by table, each name that dpb may mask: it is or was made from PII, or shares a name with it."""
        marked = self.marked_upwards({"copy", "union", "var"})
        maskable["people"] |= marked["people"] | self.source_marks
        for name, model in self.models.items():
            above = maskable[model.parent]
            maskable[name] |= (
                marked[name] | above | {to for read, to, _ in self.flows(model) if read in above}
            )
            for number, item in enumerate(model.items):  # on DuckDB, a name may be an alias to its left
                if item.reads in maskable[name] & {earlier.name for earlier in model.items[:number]}:
                    maskable[name].add(item.name)

    # Its files.

    def in_repo(self):
        return [model for model in self.models.values() if model.product in self.products]

    def parent_call(self, model, is_plain):
        """Plain dbt would not wait for a model that is read as a source."""
        if model.parent == "people":
            return "source('again', 'folk')" if model.reads_second_name else "source('raw', 'people')"
        if model.reads_second_name and not is_plain:
            return f"source('built_{model.parent}', 'rows')"
        return f"ref('{self.models[model.parent].dbt_name}')"

    def sql(self, model, is_plain):
        rows = f"from {{{{ {self.parent_call(model, is_plain)} }}}} where id > {{{{ var('floor', -5) }}}}"
        if model.shape == "union":
            constants = ", ".join(f"'none' as {item.name}" for item in model.items)
            listed = ", ".join(["id", *self.columns(model.parent)]) if model.lists_columns else "*"
            number = -1 - list(PARENTS).index(model.name) % 4
            return f"select {number} as id, {constants} union all select {listed} {rows} and id > 0"
        items = [f"{expression(model, item)} as {item.name}" for item in model.items]
        return f"select {', '.join(['*' if model.shape == 'star' else 'id', *items])} {rows}"

    def files(self, is_plain=False):
        files = {}
        described = {}
        for model in self.in_repo():
            name, sql = model.dbt_name, self.sql(model, is_plain)
            described[name] = {"name": name, "columns": dbt_marks(model.marks)}
            if model.materialized == "snapshot":
                config = "config(target_schema='snaps', unique_key='id', strategy='check', check_cols='all')"
                block = f"{{% snapshot {name} %}}{{{{ {config} }}}}\n{sql}\n{{% endsnapshot %}}"
                files[f"snapshots/{name}.sql"] = block
            else:
                config = f"materialized='{model.materialized}', on_schema_change='{model.on_schema_change}'"
                files[f"models/{name}.sql"] = f"{{{{ config({config}, unique_key='id') }}}}\n{sql}"
            if model.file_marks or model.reviewed:
                columns = [{"name": column, "pii": True} for column in sorted(model.file_marks)]
                content = {"columns": columns, "pii_reviewed": model.reviewed}
                files[f"dataproducts/{self.products[model.product]}/tables/{name}.yaml"] = json.dumps(content)

        properties = {"sources": self.sources(), "snapshots": [described.pop("snap")]}
        files["models/schema.yml"] = json.dumps(properties | {"models": list(described.values())})
        files["dbt_project.yml"] = json.dumps({"name": "shop", "profile": "shop", "vars": self.project_vars})
        return files

    def sources(self):
        marks = {self.marking_source: dbt_marks(self.source_marks)}
        sources = [{"name": "raw", "tables": [{"name": "people", "columns": marks.get("raw", [])}]}]
        if self.models["staged"].reads_second_name or self.marking_source == "again":
            folk = {"name": "folk", "identifier": "people", "columns": marks.get("again", [])}
            sources.append({"name": "again", "schema": "raw", "tables": [folk]})
        for model in (self.models["hist"], self.models["snapped"]):
            if model.reads_second_name:
                schema = "snaps" if model.parent == "snap" else "{{ target.schema }}"
                table = {"name": "rows", "identifier": self.models[model.parent].dbt_name}
                sources.append({"name": f"built_{model.parent}", "schema": schema, "tables": [table]})
        return sources

    def product_file(self, product, readers):
        models = self.tables_of(product)
        views = [{"name": model.dbt_name, "as": model.name} for model in models if model.name != "staged"]
        ports = {f"{product}_v1": {"tables": views} | readers}
        content = {"dbt": {"select": [model.dbt_name for model in models]}, "outputs": ports}
        if product == "ads" and self.is_consumer_masked:
            content["inputs"] = [{"port": "crm_v1", "masked": True}]
        if product == "crm":
            if "ads" in self.products and not self.is_consumer_masked:
                ports["crm_v1"]["pii_products"] = [self.products["ads"]]
            columns = ["id", {"name": self.columns("snapped")[0], "as": "value"}]
            steady = {"name": self.models["snapped"].dbt_name, "as": "snapped", "columns": columns}
            ports["steady_v1"] = {"tables": [steady]} | readers  # whose columns never change
        return json.dumps(content)

    def tables_of(self, product):
        stored = (model for model in self.models.values() if model.materialized != "ephemeral")
        return [model for model in stored if model.product == product]


def has_var(model):
    return model.shape != "union" and any(item.kind == "var" for item in model.items)


def expression(model, item):
    return {
        "copy": item.reads,
        "computed": f"'dear ' || {item.reads}",
        "constant": "'gone'",
        "var": f"{{{{ var('{model.var}', '{item.reads}') }}}}",
    }[item.kind]


def dbt_marks(columns):
    return [{"name": column, "meta": {"pii": True}} for column in sorted(columns)]
