import json
import random
import sys

from dpb.cli.workspace import Workspace
from dpb.dbt.manifest import read_manifest
from dpb.dbt.selectors import Selector
from dpb.errors import Problems
from dpb.plan.planner import make_plan

# One process and one parse, so that dbt can be asked many times.
ASK_DBT = """
import json, sys
from dbt.cli.main import dbtRunner
manifest = dbtRunner().invoke(["parse", "--quiet", "--no-write-json"]).result
answers = []
for selector in json.loads(sys.argv[1]):
    command = ["ls", "--log-level", "none", "--log-level-file", "none", "--no-write-json", "--output", "json"]
    result = dbtRunner(manifest).invoke([*command, *selector])
    assert result.success, (selector, result.exception)
    answers.append([json.loads(line)["unique_id"] for line in result.result])
print("ANSWERS", json.dumps(answers))
"""

WORDS = """
    orders customers customers.v1 customers_v2 customers.v3 sales sales.daily sales.daily.totals totals
    shop shop.orders shop.orders.lines staging marketing.reach buyers history countries regions geo
    geo.regions * stg_* *ers cust* shop.* shop.sta*.stg_o* staging.* ?ines c[ao]* crm.customers.v2
    fqn:orders people board path:models path:models/orders path:models/orders/ ./models/staging
    models/crm/customers_v1.sql path:seeds path:models/properties.yml path:models/*/stg_* path:models/**
    path:**/lines.sql path:* path:more_models lines.sql file:reach countries.csv tag:daily tag:gr*
    tag:none group:sales group:* package:geo package:this package:s* resource_type:seed
    resource_type:model resource_type:snapshot resource_type:source resource_type:test
    resource_type:exposure source:raw source:raw.people source:shop.raw.o* source:* source:geo.*.*
    exposure:board exposure:shop.b* exposure:geo.board access:public access:protected version:latest
    version:prerelease version:old version:none config.materialized:ephemeral config.materialized:table
    config.tags:daily config.enabled:True config.contract.enforced:false config.severity:error
    config.unique_key:id config.group:sales config.nothing:x test_type:generic test_type:data
    test_type:singular test_type:unit test_name:unique test_name:not_* unit_test:* unit_test:shop.sums
    metric:* semantic_model:* saved_query:*
"""
VALUES = WORDS.split()
NO_TESTS = ["--indirect-selection", "empty"]


def random_selector(chance):
    def term():
        before, after = chance.choice(["", "", "+", "1+", "2+", "@"]), chance.choice(["", "", "+", "+1"])
        return before + chance.choice(VALUES) + ("" if before == "@" else after)

    parts = (
        ",".join(term() for _ in range(chance.choice([1, 1, 2]))) for _ in range(chance.choice([1, 1, 2]))
    )
    return " ".join(parts)


def test_selectors_agree_with_dbt_ls(parsed_mall):
    chance = random.Random(2)
    selectors = VALUES + [random_selector(chance) for _ in range(60)]
    options = [[*NO_TESTS, "--select", text] for text in selectors]
    for name in ("daily", "crm", "both"):
        selectors.append(f"selector:{name}")
        options.append([*NO_TESTS, "--selector", name])
    output = parsed_mall.call(sys.executable, "-c", ASK_DBT, json.dumps(options)).out
    answers = json.loads(output.rpartition("ANSWERS")[2])
    assert sum(map(bool, answers)) > len(selectors) * 0.7

    selector = Selector(read_manifest(parsed_mall.root / "target/manifest.json", "manifest.json"))
    differences = {
        text: selector.select(text) ^ set(nodes) for text, nodes in zip(selectors, answers, strict=True)
    }
    assert {text: nodes for text, nodes in differences.items() if nodes} == {}


def test_indirect_selection_picks_the_tests_that_dbt_does(repo):
    modes = ["eager", "cautious", "buildable", "empty"]

    def term(value, mode, **more):
        return {"method": "fqn", "value": value, "indirect_selection": mode, **more}

    definitions = {}
    for mode in modes:
        definitions |= {
            mode: term("b", mode),
            f"{mode}_below": term("b", mode, children=True),
            f"{mode}_union": {"union": [term("a", mode), term("b", mode), "c"]},
            f"{mode}_both": {"intersection": [term("b", mode), "+c"]},
            f"{mode}_less": {"union": ["a+", {"exclude": [term("b", mode)]}]},
            f"{mode}_but_d": {"union": ["a+", {"exclude": [term("d", mode)]}]},
            f"{mode}_named": {"union": [{"method": "selector", "value": mode}, "d"]},
        }
    selectors = [{"name": name, "definition": definition} for name, definition in definitions.items()]
    repo.with_dbt(
        {
            "selectors.yml": json.dumps({"selectors": selectors}),
            "models/a.sql": "select 1 as id",
            "models/b.sql": "select * from {{ ref('a') }}",
            "models/c.sql": "select * from {{ ref('b') }}",
            "models/d.sql": "select 1 as id",
            "tests/on_b.sql": "from {{ ref('b') }}",
            **{f"tests/with_{one}.sql": f"from {{{{ ref('b') }}}}, {{{{ ref('{one}') }}}}" for one in "acd"},
        }
    )
    options = [["--selector", name] for name in definitions]
    output = repo.call(sys.executable, "-c", ASK_DBT, json.dumps(options)).out
    answers = dict(zip(definitions, map(set, json.loads(output.rpartition("ANSWERS")[2])), strict=True))

    repo.write({"dataproducts/shop/dataproduct.yaml": "dbt: {select: selector:eager}"})
    manifest = Workspace.around(repo.root, None).manifest()
    assert {name: Selector(manifest).select(f"selector:{name}") for name in definitions} == answers
    for name in (*modes, "eager_but_d", "cautious_but_d"):
        repo.write({"dataproducts/shop/dataproduct.yaml": f"dbt: {{select: selector:{name}}}"})
        repo.write({"datapatchbay.yaml": "warehouse: duckdb\ndbt: {external: d}"})
        shop = make_plan(Workspace.around(repo.root, None).project, manifest, Problems()).products["shop"]
        picked = {key for key in answers[name] if key.startswith("test.")}
        if name == "eager":  # nothing builds c
            picked.remove("test.shop.with_c")
        assert set(shop.dbt_tests) == picked, name
