import yaml

from dpb.runtime.shortcuts.in_dbt.namesakes import namesakes
from dpb.runtime.shortcuts.in_dbt.outline import File, Outline

PROPERTIES = """
sources:
  - {name: raw, tables: [{name: people}, {name: visits}]}
  - {name: crm, tables: [{name: folk, identifier: People}, {name: last, identifier: own}]}
models: [{name: clients, config: {alias: people}}, {name: own}, {name: twin, config: {alias: own}}]
"""


def test_a_source_brings_any_table_of_its_name_and_a_model_only_sources():
    file = File("shop", "models", "a.yml", "schema", PROPERTIES)
    outline = Outline([file], {file: yaml.safe_load(PROPERTIES)})
    assert namesakes(outline, ["source:crm.folk"]) == {"source:crm.folk", "source:raw.people", "clients"}
    assert namesakes(outline, ["own"]) == {"source:crm.last"}
