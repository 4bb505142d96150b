"""The commands of docs/guides/mistaken-delete.md, in the order of the page."""

import asyncio
import re
import shlex
import subprocess

import pytest

from reconciler.engine import policy
from tests.conformance.hosts import Model, Nodease
from tests.support.docs import page
from tests.support.process import COMMAND, environment


@pytest.mark.slow
async def test_the_runbook_brings_back_a_mistake_and_lets_other_deletes_go(world, host, driver):
    files = [world.file() for _ in range(3)]
    rows = [await host.add_row(each) for each in files]
    before = [await host.rows_left(row) for row in rows]
    if driver is Model:
        await world.db.execute("CREATE SCHEMA backup; CREATE TABLE backup.file AS TABLE file")
    await policy.set_policy(world.db, {"brake": 2})
    for row in rows:
        await host.delete(row)
    await world.drain()
    meant = await host.delete(await host.add_row(other := world.file(), tenant=await host.add_tenant()))
    options = host.operator_options()
    variables = {"ORG": options[1], "ME": options[-1], "CULPRIT": options[-1]}

    printed = ""
    for section in page("docs/guides/mistaken-delete.md").split("\n## "):
        if driver is Nodease and section.startswith("Restore the rows"):
            section = page("docs/nodease/operations.md#undo-a-mistaken-delete")
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```$", section, re.MULTILINE | re.DOTALL):
            if language == "sql":
                await world.db.execute(block.replace(":'org'", f"'{variables['ORG']}'"))
                continue
            script = f'reconciler() {{ {shlex.join(COMMAND)} "$@"; }}\n{block}'
            done = await asyncio.to_thread(
                subprocess.run,
                ["bash", "-euo", "pipefail", "-c", script],
                env=environment(world.settings | variables),
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, (block, done.stderr)
            printed += done.stdout

    print(printed)
    assert all(f"{stop}: organization {variables['ORG']}" in printed for stop in ("Paused", "Brake tripped"))
    await world.drain()
    assert await world.all_events("status IN ('succeeded', 'cancelled')")
    assert all(each.exists() for each in files) and [await host.rows_left(row) for row in rows] == before
    assert (await world.receipt(meant))["objects_deleted"] == 1 and not other.exists()
    if driver is Nodease:
        assert await world.count("documents", "status = 'completed'") == 3
