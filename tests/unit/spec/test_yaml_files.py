"""The user's files: what is read, and what is said of each mistake."""

import re
import sys
import unicodedata

import jsonschema
import pytest
import yaml

from tests.support.repo import PROJECT

ROOT, PRODUCT, TABLE = (
    "datapatchbay.yaml",
    "dataproducts/fx/dataproduct.yaml",
    "dataproducts/fx/tables/rates.yaml",
)
BUILD = "build:\n  entrypoint: build.py:load\n"


@pytest.fixture
def fx(repo):
    code = "def load(context, base='EUR'): ...\ndef strict(base): ...\n"
    return repo.write({ROOT: "", PRODUCT: "", TABLE: BUILD, "dataproducts/fx/build.py": code})


MISTAKES = [
    (ROOT, "warehouse: duckdb\norchestator: local", 2, "unknown key orchestator; did you mean orchestrator?"),
    (ROOT, "warehouse: duckbd", 1, "did you mean duckdb?"),
    (ROOT, "retries: 1\nretries: 2", 2, "retries is repeated (first at line 1)"),
    (ROOT, "retries: many", 1, "expected a whole number"),
    (ROOT, "retries: true", 1, "expected a whole number"),
    (ROOT, "timeout: 5", 1, "a duration such as"),
    (ROOT, "timezone: Europe/Berlni", 1, "did you mean Europe/Berlin?"),
    (ROOT, "dbt:\n\ttarget: dev", 2, "indented with a tab"),
    (ROOT, "dbt:\n  select: [a]", 2, "move it to dataproduct.yaml"),
    (ROOT, "dbt:\n  project_dir: nowhere", 2, "no dbt_project.yml in nowhere"),
    (ROOT, "retries: 1\n---\nretries: 2", 3, "a second YAML document"),
    (ROOT, "retries:\xa01\ntimeout: 5m", 2, "no-break space"),
    (ROOT, "output_dir: datapatchbay.yaml/dags", 1, "must make a folder of this name"),
    (ROOT, "retries: 1\r\ndbt:\r\n\ttarget: dev".encode("utf-16"), 3, "not valid YAML"),
    (ROOT, "- retries", 1, "expected a mapping"),
    (ROOT, "trigger: a & (b |", 1, "expected all, any, or ports"),
    (ROOT, "airflow:\n  dag:\n    schedule: '@daily'", 3, "inputs make the schedule"),
    (ROOT, "airflow: {task: {on_failure_callback: page}}", 1, "dotted path"),
    (ROOT, "image: !!python/object:os.system x", 1, "tag"),
    (ROOT, b"connection: caf\xe9\n", 1, "save the file as UTF-8"),
    (PRODUCT, "owner: a\nwarehouse: duckdb", 2, "move it to datapatchbay.yaml"),
    (PRODUCT, "owner: a\ninputs: [{source: s\noutputs:", 2, "not valid YAML"),
    (PRODUCT, "inputs:\n  - source: s\n    schedule: 0 25 * * *", 3, "out of range"),
    (PRODUCT, "inputs:\n  - source: s\n    schedule: 0 0 31 2 *", 3, "not a cron"),
    (PRODUCT, "inputs:\n  - source: s\n    schedule: 0 0 5 * * *", 3, "five fields"),
    (PRODUCT, "inputs:\n  - source: s\n    schedule: */5 * * * *", 3, "in quotes"),
    (
        PRODUCT,
        "inputs:\n- {source: a, schedule: '@daily'}\n- {source: b, schedule: '@hourly'}",
        3,
        "one schedule",
    ),
    (PRODUCT, "inputs:\n  - source: s\n    wait: false", 3, "no meaning on a source"),
    (PRODUCT, "inputs:\n  - wait: false", 2, "either `source: NAME` or `port: NAME`"),
    (PRODUCT, "inputs:\n  - port: nope", 2, "there is no port nope"),
    (PRODUCT, "trigger: a | b", 1, "a, which is no input of fx"),
    (PRODUCT, "outputs:\n  fx_v1:", 2, "has no tables"),
    (PRODUCT, "outputs:\n  fx_v1:\n    tables: [rate]", 3, "no table rate; did you mean rates?"),
    (PRODUCT, "outputs:\n  fx_v1:\n    tables:\n    - rates\n    - {name: rates, as: Rates}", 5, "clashes"),
    (PRODUCT, "outputs:\n  context: {tables: rates}", 2, "cannot name a port"),
    (PRODUCT, "outputs:\n  fx_private: {tables: rates}", 2, "is taken"),
    (PRODUCT, "outputs:\n  fx_v1: {tables: rates, pii_products: fz}", 2, "no product fz"),
    (PRODUCT, "dbt:\n  select: orders", 2, "no dbt project"),
    (TABLE, "build:\n  params: {}", 2, "needs entrypoint"),
    (TABLE, "build:\n  entrypoint: build.load", 2, "expected file.py:function"),
    (TABLE, "build:\n  entrypoint: bild.py:load", 2, "did you mean build.py?"),
    (TABLE, "build:\n  entrypoint: build.py:lod", 2, "did you mean load?"),
    (TABLE, "build:\n  entrypoint: build.py:strict", 2, "strict needs base"),
    (TABLE, BUILD + "  params: {bse: EUR}", 3, "takes no bse; did you mean base?"),
    (TABLE, BUILD + "  params: {base: 2025-01-01}", 3, 'quote it: "2025-01-01"'),
    (TABLE, BUILD + "  needs: rates", 3, "rates -> rates form a cycle"),
    (TABLE, BUILD + "columns:\n  - name: a\n    pii: yes", 5, "expected true or false, not 'yes'"),
    (TABLE, BUILD + "columns:\n  - name: a\n    pii:", 5, "expected true or false, not nothing"),
    (TABLE, BUILD + "columns:\n  - a\n  - A", 5, "at line 4 too"),
    (TABLE, BUILD + "columns:\n  - name: a\n    rules: [notnull]", 5, "did you mean not_null?"),
    (TABLE, BUILD + "columns:\n  - name: a\n    rules: [row_count]", 5, "a rule on a table"),
    (TABLE, BUILD + "columns:\n  - name: a\n    rules:\n    - range: {min: 2, max: 1}", 6, "swap them"),
    (
        TABLE,
        BUILD + "columns:\n  - name: a\n    rules:\n    - unique:\n      severity: warning",
        6,
        "indented",
    ),
    (TABLE, BUILD + "columns:\n  - name: a\n    rules:\n    - relationships: nope", 6, "no table nope"),
    (TABLE, BUILD + "columns: [day]\nrules:\n  - primary_key: [dya]", 5, "no column dya"),
    (TABLE, BUILD + "rules:\n  - freshness: day", 4, "needs within"),
    (TABLE, BUILD + "rules:\n  - sql: {query: select 1, where: a}", 4, "unknown key where"),
    (TABLE, "build:", 1, "needs entrypoint"),
    (ROOT, "products_dir: dataprodcts", 1, "did you mean dataproducts?"),
    (ROOT, "airflow: {dag: {default_args: [x]}}", 1, "expected a mapping"),
    (ROOT, "airflow: {dag: {tags: {a: b}}}", 1, "expected text"),
    (ROOT, "airflow: {dag: {class: 2}}", 1, "no argument name"),
    (PRODUCT, "inputs: [{source: s, schedule: 0 0 LW * *}]", 1, "not a cron"),
    ("dataproducts/fx/table/more.yaml", "columns: [a]", 1, "would not be read"),
    (TABLE, "columns: [a]", 1, "with no build adds to a dbt table"),
    ("dataproducts/fx/build.py", "\ndef load(:", 1, "not valid Python"),
    ("dataproducts/fx/dataproduct.yml", "", 1, "keep one of them"),
    ("dataproducts/other/data_product.yaml", "", 1, "has no dataproduct.yaml"),
    ("dataproducts/fx/tables/dbt.yaml", BUILD, 1, "build_dbt cannot name"),
]


@pytest.mark.parametrize(("file", "text", "line", "message"), MISTAKES, ids=[case[3] for case in MISTAKES])
def test_a_mistake_is_named_at_its_line_and_no_file_changes(fx, file, text, line, message):
    before = fx.write({file: text}).files()
    errors = fx.dpb("generate", code=1).err.splitlines()
    assert any(error.startswith(f"{file}:{line}: ") and message in error for error in errors), errors
    assert fx.files() == before


def test_all_mistakes_come_in_one_go_and_a_typo_is_only_one(fx):
    fx.write(
        {ROOT: "severity: fatal", PRODUCT: "output:\n  fx_v1: {tables: [rates, nope]}", TABLE: BUILD + "x: 1"}
    )
    problems = fx.dpb("validate", "--json", code=1).json["problems"]
    found = [(one["file"], one["line"]) for one in problems if one["level"] == "error"]
    assert found == [(ROOT, 1), (PRODUCT, 1), (PRODUCT, 2), (TABLE, 3)]


PAST_A_LIMIT = {
    "size": "#" * 10_000_001,
    "brackets": "x: " + "[" * 5_000_000,
    "indents": "- " * 4_000_000,
    "values": "x: [" + "1," * 4_000_000,
    "aliases": "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
    "nested aliases": "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(500)),
    "aliases of long text": f"dbt: {{vars: {{a: &a {'x' * 1_000_000}, b: [{'*a,' * 100_000}]}}}}",
    "merges": "a0: &a0 {x: 1}\n"
    + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_within_caps_on_memory_and_time(fx, name):
    fx.write({ROOT: PAST_A_LIMIT[name]})
    error = fx.call("sh", "-c", "ulimit -d 300000; ulimit -t 10; exec dpb validate", code=1).err
    assert re.match(rf"{ROOT}:\d+: .* than the limit of", error)


CLEAN = "owner: café\ninputs:\n  - source: bank\n    schedule: 0 5 * * *\noutputs:\n  fx_v1:\n    tables: [rates]\n"
SAVED_AS = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16, big-endian with CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "UTF-16": CLEAN.encode("utf-16"),
    "document markers": f"---\n{CLEAN}...\n---\n".encode(),
    "a name for a list": CLEAN.replace("[rates]", "rates").encode(),
    "merge keys": CLEAN.replace("  - source: bank", "  - <<: &bank {source: bank}").encode(),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_gives_the_same_bytes(fx, content):
    fx.write({ROOT: "warehouse: duckdb", PRODUCT: CLEAN}).dpb("generate")
    clean = fx.files()
    (fx.root / PRODUCT).unlink()
    fx.write({PRODUCT.replace(".yaml", ".yml"): content}).dpb("generate")
    changed = {name for name, text in fx.files().items() if text != clean.get(name)}
    assert all("dataproduct.yml" in name for name in changed)  # itself, and the record of its digest


def test_accents_and_spaces_in_folders_and_names(repo):
    typed, stored = "café", unicodedata.normalize("NFD", "café")  # as macOS may spell it on disk
    repo.without_dbt({ROOT: "warehouse: duckdb\nproducts_dir: mes données\noutput_dir: à livrer"})
    repo.python_table(stored, f"{stored}s", "select 1 as id")
    repo.write({f"dataproducts/{stored}/dataproduct.yaml": f"outputs: {{{typed}_v1: {{tables: {typed}s}}}}"})
    (repo.root / "dataproducts").rename(repo.root / "mes données")
    repo.dpb("generate", "--orchestrator", "local")
    repo.call(sys.executable, f"à livrer/{typed}.py")
    assert repo.rows(f"from {typed}_v1.{typed}s") == [(1,)]


def test_settings_cascade_and_config_shows_the_line_of_each(fx):
    fx.write(
        {
            ROOT: "retries: 1\nseverity: warning\nairflow:\n  task: {queue: small, pool: etl}\ntimeout: 1h",
            PRODUCT: "retries: 2\nairflow:\n  task: {queue: large}\ntimeout: null",
            TABLE: BUILD + "  retries: 3",
        }
    )
    config = {
        key: (one["value"], one["from"]) for key, one in fx.dpb("config", "rates", "--json").json.items()
    }
    assert config["retries"] == (3, f"{TABLE}:3")
    assert config["severity"] == ("warning", f"{ROOT}:2")
    assert config["airflow.task.queue"] == ("large", f"{PRODUCT}:3")
    assert config["airflow.task.pool"] == ("etl", f"{ROOT}:4")
    assert config["timeout"] == (None, f"{PRODUCT}:4")
    assert config["commit"] == ("copy", "default")
    assert fx.dpb("config", "--json").json["retries"]["value"] == 1


@pytest.mark.parametrize(
    ("kind", "pattern", "wrong"),
    [
        ("datapatchbay", "datapatchbay.yaml", {"owner": "x"}),
        ("dataproduct", "dataproducts/*/dataproduct.yaml", {"warehouse": "duckdb"}),
        ("table", "dataproducts/*/tables/*.yaml", {"columns": [{"name": "a", "rules": ["row_count"]}]}),
    ],
)
def test_the_json_schema_takes_the_example_and_refuses_a_mistake(repo, kind, pattern, wrong):
    schema = repo.dpb("schema", kind).json
    paths = list((PROJECT / "dbt_project_template").glob(pattern))
    assert paths
    for path in paths:
        jsonschema.validate(yaml.safe_load(path.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(wrong, schema)
