"""A user's repo: files go in, commands run, and the warehouse is read."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import duckdb
from click.testing import CliRunner

from dpb.cli.main import main
from dpb.runtime.findings import with_findings
from dpb.runtime.run import Deployment

PROJECT = Path(__file__).parents[2]

# Stands in for a user's build code: the table is whatever the param selects.
BUILD_CODE = """
def select(context, sql):
    connection = context.connect()
    cursor = connection.cursor()
    inputs = {name.replace(".", "__"): relation for name, relation in context.inputs.items()}
    cursor.execute(f"drop table if exists {context.relation}")
    cursor.execute(f"create table {context.relation} as {sql.format(**inputs)}")
    connection.commit()
"""


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)

    def dbt_nodes(self):
        """The tests and tables that dbt started, as (task, name), in order."""
        return re.findall(r"^(\S+) \| .* START .* (\S*\w) \.* ?\[RUN\]", self.err, re.M)


class Repo:
    warehouse = "duckdb"

    def __init__(self, root):
        self.root = root
        self.database = root.parent / "shop.duckdb"
        self.env = {"TMPDIR": str(root.parent / "tmp")}
        root.mkdir(parents=True, exist_ok=True)
        (root.parent / "tmp").mkdir(exist_ok=True)

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
        return self

    def read(self, name):
        return (self.root / name).read_text()

    def data_of(self, product):
        """All that the tasks of a generated script are given."""
        script = self.root / f"generated/{product}.py"
        text, names = script.read_text(), {}
        exec(text[text.index("PRODUCT = ") : text.index("DEPLOYMENT = ")], names)
        return with_findings(Deployment(names["PRODUCT"], str(script))).product

    def follow_the_advice(self, message):
        """Writes the YAML that a message offers, where it says."""
        file, yaml = re.search(r"\n  in (\S+):\n(.*)", message, re.DOTALL).groups()
        return self.write({file: yaml})

    def edit(self, name, old, new):
        assert old in self.read(name)
        (self.root / name).write_text(self.read(name).replace(old, new))

    @property
    def output(self):
        return {"type": "duckdb", "path": str(self.database), "threads": 2}

    def with_dbt(self, files, settings=True):
        settings = f"warehouse: {self.warehouse}\n" if settings is True else settings
        base = {
            "dbt_project.yml": "name: shop\nprofile: shop\nmodels: {+materialized: table}\n",
            "profiles.yml": json.dumps({"shop": {"target": "dev", "outputs": {"dev": self.output}}}),
        }
        return self.write(base | ({"datapatchbay.yaml": settings} if settings else {}) | files)

    def without_dbt(self, files):
        self.env["DPB_CONNECTION_WAREHOUSE"] = self.url
        return self.write({"datapatchbay.yaml": f"warehouse: {self.warehouse}\n"} | files)

    def python_table(self, product, name, sql, rest="", needs=()):
        build = {"entrypoint": "build.py:select", "params": {"sql": sql}, "needs": list(needs)}
        folder = f"dataproducts/{product}"
        table = f"build: {json.dumps(build)}\n{dedent(rest)}"
        return self.write({f"{folder}/build.py": BUILD_CODE, f"{folder}/tables/{name}.yaml": table})

    def start(self, *command, **env):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.root, env=os.environ | self.env | env, **pipes)

    def call(self, *command, code=0, **env):
        process = self.start(*command, **env)
        out, err = process.communicate()
        return checked(Result(process.returncode, out, err), code)

    def dpb(self, *arguments, code=0, quiet=False, **env):
        if arguments[0] == "run":  # which forks, and sets variables
            arguments = arguments if quiet else (*arguments, "--verbose")  # many tests read dbt's log
            return self.call(sys.executable, "-m", "dpb", *arguments, code=code, **env)
        return checked(self.invoke(*arguments, **env), code)

    def invoke(self, *arguments, **env):
        """In this process, whatever the exit code."""
        environment = self.env | env | {"DPB_PROJECT": str(self.root)}
        result = CliRunner().invoke(main, list(map(str, arguments)), env=environment, catch_exceptions=False)
        return Result(result.exit_code, result.stdout, result.stderr)

    def script(self, product, *arguments, code=0, **env):
        env = {"DPB_CONNECTION_WAREHOUSE": self.url} | env
        return self.call(sys.executable, f"generated/{product}.py", *arguments, code=code, **env)

    def tasks(self, product, *tasks, run="r1", code=0, **env):
        """Some tasks of one run of a generated script, so that a test can act between them."""
        driver = Path(__file__).with_name("one_task.py")
        env = {"DPB_CONNECTION_WAREHOUSE": self.url} | env
        return self.call(sys.executable, "-P", driver, product, run, *tasks, code=code, **env)

    def dagster(self, code, **env):
        """Runs `code` beside the names of `dagster_driver`. Returns the `answer` that it sets, and the log."""
        driver, answer = Path(__file__).with_name("dagster_driver.py"), self.root.parent / "answer.json"
        process = self.start(
            sys.executable, "-P", driver, dedent(code), answer, **{"DPB_CONNECTION_WAREHOUSE": self.url} | env
        )
        log = "".join(process.communicate())
        assert process.returncode == 0, log[-6000:]
        return json.loads(answer.read_text()), log

    def role(self, name):
        """As the warehouse spells it."""
        return name

    @property
    def url(self):
        return f"duckdb:{self.database}"

    @property
    def airflow_connection(self):
        return {"conn_type": "duckdb", "host": str(self.database)}

    def rows(self, sql):
        with duckdb.connect(self.database) as connection:
            return connection.execute(sql).fetchall()

    def columns(self, relation):
        return [row[0] for row in self.rows(f"describe {relation}")]

    def views(self, port):
        sql = f"select table_name from information_schema.tables where table_schema = '{port}' order by 1"
        return [name for (name,) in self.rows(sql)]

    def files(self):
        """All but dbt's target path, and the bytecode that Python keeps wherever it may write."""
        caches = {"target", "__pycache__"}
        paths = (
            path for path in self.root.rglob("*") if caches.isdisjoint(path.relative_to(self.root).parts)
        )
        return {str(path.relative_to(self.root)): path.is_file() and path.read_bytes() for path in paths}


def checked(result, code):
    assert result.code == code, result.text[-6000:]
    assert not re.search(r"^Traceback", result.text, re.MULTILINE), result.text[-6000:]
    return result
