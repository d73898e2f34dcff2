"""What micromamba would do, on a machine that has none: `install_trino.py SPEC FOLDER`. Needs py-rattler."""

import asyncio
import sys

import rattler


async def install(spec, folder):
    records = await rattler.Gateway().query(["conda-forge"], ["linux-64", "noarch"], [spec], recursive=False)
    newest = max((record for found in records for record in found), key=lambda record: record.build_number)
    await rattler.install([newest], folder, show_progress=False)


asyncio.run(install(*sys.argv[1:]))
