"""Which files a task compares with generation's."""

import pytest

from dpb.runtime.repo_files import is_ignored, text_digest


@pytest.mark.parametrize(
    ("patterns", "ignored"),
    [
        (["*.py"], ["models/a/b.py"]),
        (["scratch/"], ["models/scratch/c.sql"]),
        (["scratch"], ["models/scratch/c.sql"]),
        (["c.sql/"], []),
        (["/a"], []),
        (["models/*.sql"], ["models/d.sql"]),
        (["models/**/*.sql", "!d.sql"], ["models/scratch/c.sql"]),
    ],
)
def test_dbtignore_means_what_it_does_to_git(patterns, ignored):
    paths = ["models/a/b.py", "models/scratch/c.sql", "models/d.sql"]
    assert [path for path in paths if is_ignored(path, patterns)] == ignored


def test_line_endings_and_a_seeds_rows_do_not_count(tmp_path):
    def digest(name, content):
        (tmp_path / name).write_bytes(content)
        return text_digest(str(tmp_path / name))

    assert (
        digest("a.sql", b"select\n1\n")
        == digest("a.sql", b"select\r\n1\r\n")
        != digest("a.sql", b"select\n2\n")
    )
    assert digest("a.csv", b"id\n1\n") == digest("a.csv", b"id\r\n2\r\n") != digest("a.csv", b"key\n1\n")
