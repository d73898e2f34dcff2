"""Running dbt as a program, with folders of its own."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

from ..dbt_project.dotenv import read_dotenv
from ..dbt_project.parse_cache import cached_parse
from ..processes import dying_with_parent, failing_on_sigterm
from ..product import DbtSettings
from ..quoting import yaml_flow
from ..reporting import TaskError
from ..run import Run
from ..shortcuts.warm_start import start_warm, warm_dbt
from .flags import decided_environment
from .variables import vars_argument

DBT_HINTS = {
    "dbt deps": "Packages are missing: run dbt deps.",
    "No such option.*--event-time": "A backfill of an interval needs dbt 1.9 or later.",
}


class DbtExit(NamedTuple):
    code: int
    last_lines: str
    command: Sequence[str] = ()

    def explained(self) -> str:
        hints = [hint for sign, hint in DBT_HINTS.items() if re.search(sign, self.last_lines)]
        return "\n".join([self.last_lines, *hints])


def find_dbt(root: Path, executable: str) -> str:
    # Beside this Python too, since an environment need not be on PATH.
    folders = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    name = str(root / Path(executable).expanduser()) if "/" in executable else executable
    if found := shutil.which(name, path=folders):
        return str(Path(found).absolute())
    raise TaskError(f"cannot find the program {executable}; install dbt, or set dbt.executable to its path")


def dbt_program(run: Run) -> str | None:
    """The repo's dbt, if this machine has it. A product with no dbt node may share a database with it."""
    product = run.product
    executable = product["dbt"]["executable"] if "dbt" in product else product.get("dbt_executable", "dbt")
    try:
        return find_dbt(run.root, executable)
    except TaskError:
        return None


def sharing_start(
    root: Path, settings: DbtSettings, warehouse: str, is_sure: bool
) -> AbstractContextManager[None]:
    """Within this, all calls of dbt share one start. It begins at once, if dbt `is_sure` to be called."""
    if not settings.get("shortcuts", True):
        return nullcontext()
    try:
        program = find_dbt(root, settings["executable"])
    except TaskError:  # which the first call reports
        return nullcontext()
    return warm_dbt(program, (root / settings["project_dir"]).resolve(), warehouse, is_sure)


def call_dbt(
    root: Path,
    settings: DbtSettings,
    command: Sequence[str],
    work: Path,
    cache: Path | None,
    on_line: Callable[[str], object],
    hold: Sequence[int] = (),
    sliced: Path | None = None,
) -> DbtExit:
    """Run a dbt command that writes its artifacts to `work`, with the parse cache kept in `cache`.

    dbt parses `sliced` in place of the project. It still runs in the project, where relative paths start.
    """
    project = (root / settings["project_dir"]).resolve()
    if not (project / "dbt_project.yml").is_file():
        raise TaskError(f"there is no dbt project at {project}; deploy the repo with the generated file")
    arguments = [find_dbt(root, settings["executable"]), *command, "--project-dir", str(sliced or project)]
    arguments += ["--target-path", str(work), "--log-path", str(work), "--log-level-file", "none"]
    arguments += ["--no-use-colors", "--write-json"]
    arguments += profile_arguments(root, settings, work)
    arguments += vars_argument(settings)

    environment = os.environ | settings["env"]
    environment = decided_environment(environment, read_dotenv(project), arguments)
    with cached_parse(cache, sliced or project, settings, work):
        return stream_dbt(arguments, project, environment, on_line, hold)


def profile_arguments(root: Path, settings: DbtSettings, work: Path) -> list[str]:
    """A profile that dpb made is written to `work`."""
    arguments = []
    if "profile" in settings:
        (work / "profiles.yml").write_text(yaml_flow(settings["profile"]), "utf-8")
        arguments += ["--profiles-dir", str(work), "--profile", "dpb"]
    elif settings["profiles_dir"]:
        arguments += ["--profiles-dir", str(root / Path(settings["profiles_dir"]).expanduser())]
    if settings["target"]:
        arguments += ["--target", settings["target"]]
    return arguments


def stream_dbt(
    arguments: list[str],
    folder: Path,
    environment: dict[str, str],
    on_line: Callable[[str], object],
    hold: Sequence[int],
) -> DbtExit:
    last_lines: deque[str] = deque(maxlen=30)
    die_with_parent = dying_with_parent(signal.SIGINT)

    def in_child() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a daemon's children inherit it ignored
        die_with_parent()

    # dbt cancels its queries on SIGINT only, so it gets a session of its own, where no SIGTERM reaches it.
    with failing_on_sigterm(), start_warm(arguments, folder, environment, hold) or subprocess.Popen(
        arguments,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        pass_fds=hold,
        start_new_session=True,
        preexec_fn=in_child,
    ) as dbt:  # fmt: skip
        try:
            for line in dbt.stdout or ():
                last_lines.append(line.rstrip())
                on_line(last_lines[-1])
        except BaseException:
            os.killpg(dbt.pid, signal.SIGINT)
            try:
                dbt.communicate(timeout=30)
            except subprocess.TimeoutExpired:
                os.killpg(dbt.pid, signal.SIGKILL)
            raise
    return DbtExit(dbt.returncode, "\n".join(last_lines), arguments)
