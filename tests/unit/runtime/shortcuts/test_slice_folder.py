"""The folder that a task makes of its slice."""

import pytest

from dpb.runtime.shortcuts import slice_folder
from dpb.runtime.shortcuts.slice_folder import fill, free_folder

FILES = {"dbt_project.yml": b"name: shop", "models/a.sql": b"select 1", "../shared/b.sql": b"select 2"}


def test_runs_that_overlap_get_a_folder_each_and_a_later_run_gets_the_first_again(tmp_path):
    with free_folder(tmp_path, "task") as (first, _), free_folder(tmp_path, "task") as (second, _):
        assert first != second
    with free_folder(tmp_path, "task") as (later, _):
        assert later == first


def test_an_old_folder_is_removed_unless_it_is_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr(slice_folder, "SLICES_KEPT", 1)
    with free_folder(tmp_path, "busy") as (busy, _):
        with free_folder(tmp_path, "idle") as (idle, _):
            slice_folder.os.utime(idle, (1, 1))
        with free_folder(tmp_path, "new"):
            assert (busy.exists(), idle.exists()) == (True, False)


def test_the_parse_is_kept_through_an_edit_to_a_model_but_not_when_one_goes(tmp_path):
    home, project = tmp_path / "home", tmp_path / "dbt"
    copy = fill(home, FILES, project)
    parse = home / "kept.msgpack"
    parse.touch()

    assert fill(home, FILES | {"../shared/b.sql": b"select 3"}, project) == copy
    assert (copy / "../shared/b.sql").read_bytes() == b"select 3"
    assert parse.exists()

    fill(home, {path: text for path, text in FILES.items() if path != "models/a.sql"}, project)
    assert not (copy / "models/a.sql").exists()
    assert not parse.exists()


def test_nothing_is_written_outside_the_folder(tmp_path):
    with pytest.raises(OSError, match="leads out"):
        fill(tmp_path / "home", {str(tmp_path / "a.sql"): b""}, tmp_path / "dbt")
    assert not (tmp_path / "a.sql").exists()
