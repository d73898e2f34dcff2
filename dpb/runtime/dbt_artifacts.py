"""`dbt.artifacts`: keep what each `dbt build` wrote."""

import itertools
import re
import shutil
from pathlib import Path

from dpb.runtime.run import Run


def keep_artifacts(work: Path, run: Run) -> None:
    """In `<product>/<run>/<task>/`; a later try adds `-2` and so on. A store that is down stops no build."""
    store, product = run.product["dbt"]["artifacts"], run.product["prefix"] + run.product["name"]
    names = (re.sub(r"[^\w.+-]", "_", name) for name in (product, run.id, run.task))
    base = "/".join([store.rstrip("/"), *names])
    folders = (base + f"-{number}" * (number > 1) for number in itertools.count(1))
    try:
        if "://" in store:
            import fsspec

            files = (
                fsspec.core.url_to_fs(store, auto_mkdir=True)[0]
                if store.startswith("file:")
                else fsspec.core.url_to_fs(store)[0]
            )
            folder = next(one for one in folders if not files.exists(f"{one}/run_results.json"))
            copy = files.put_file
        else:
            folder = str(
                next(path for one in folders if not (path := run.root / Path(one).expanduser()).exists())
            )
            Path(folder).mkdir(parents=True)
            copy = shutil.copyfile
        for name in ("manifest.json", "run_results.json"):
            copy(str(work / name), f"{folder}/{name}")
    except Exception as error:  # each store has its own
        run.log.warning(f"dbt's artifacts could not be kept in {store}: {type(error).__name__}: {error}")
    else:
        run.log.info(f"dbt's artifacts are in {folder}")
