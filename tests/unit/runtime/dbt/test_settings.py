import pytest
import yaml

from dpb.runtime.dbt.profile import with_profile
from dpb.runtime.dbt.secrets import Secrets
from dpb.runtime.dbt_project.dotenv import read_dotenv
from dpb.runtime.quoting import yaml_flow
from dpb.runtime.warehouses.postgres.profile import role_name

VALUES = [1e-05, 1e22, -1.5e-300, float("-inf"), 10**30, True, None, "1e-05", "no", "2025-01-01", ""]
TEXTS = ["a\x85b\u2028c\x7f\ufeff", 'tab\t"quote"\\ \n', "😀é", "a: b # c"]


@pytest.mark.parametrize("loader", [yaml.SafeLoader, yaml.CSafeLoader])
def test_dbt_reads_each_var_as_it_was_given(loader):
    variables = {"values": VALUES, "nested": {1: {text: text for text in TEXTS}}}
    assert repr(yaml.load(yaml_flow(variables), loader)) == repr(variables)


@pytest.mark.parametrize(
    ("target", "env", "name"),
    [("live", {"DPB_INSTANCE": "eu"}, "live"), (None, {"DPB_INSTANCE": "eu"}, "eu"), (None, {}, "prod")],
)
def test_a_target_made_from_the_connection_is_named_by_the_setting_or_the_instance(target, env, name):
    settings = with_profile({"target": target, "env": env}, {"type": "duckdb"})
    assert settings["target"] == name
    assert list(settings["profile"]["dpb"]["outputs"]) == [name]


def test_the_nearest_dotenv_is_read_as_dbt_reads_it(tmp_path, monkeypatch):
    monkeypatch.setenv("USER", "jo")
    (tmp_path / ".env").write_text(
        "# NOT=this\nexport A = 1 # one\nB='two\nC=lines'\nD=\"x\\ty\"\nE=${USER}-${A}-${NONE:-z}\nF=\nG=a#b"
    )
    expected = {"A": "1", "B": "two\nC=lines", "D": "x\ty", "E": "jo-1-z", "F": "", "G": "a#b"}
    assert read_dotenv(tmp_path / "dbt") == expected


def test_a_secret_is_found_however_it_is_quoted_and_in_a_message_even_in_part():
    secrets = Secrets(["it's a\nlong-secret", ""])
    assert secrets.are_in("where key = 'IT''S A\nLONG-SECRET'")
    assert not secrets.are_in("select 'secret'")
    assert secrets.scrub_json({"url": ["?key=it%27s+a%0Along-secret", 1]}) == {"url": ["?key=*****", 1]}
    assert secrets.scrub_message("LINE 2: long-secr...") == "LINE 2: *********..."


@pytest.mark.parametrize(
    ("written", "name"), [("LOADER", "loader"), ('"A ""b"""', 'A "b"'), ("'Big'", "Big")]
)
def test_the_role_of_a_profile_is_the_one_that_set_role_finds(written, name):
    assert role_name(written) == name
