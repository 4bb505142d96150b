"""Logical backups of a test's database."""

import asyncio
import subprocess

from reconciler.database.connection import connect
from reconciler.sandbox.postgres import find_programs


async def _run(program, *arguments, stdin=None):
    command = [find_programs() / program, *arguments]
    done = await asyncio.to_thread(subprocess.run, command, input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


async def dump(dsn):
    return await _run("pg_dump", "--format=custom", "--compress=0", dsn)


async def restore(dsn, backup):
    """Replaces the database under whatever is connected to it."""
    server, _, name = dsn.rpartition("/")
    async with connect(f"{server}/postgres") as db:
        await db.execute(f"CREATE DATABASE {name}_restored TEMPLATE template0")
        await _run("pg_restore", "--single-transaction", f"--dbname={dsn}_restored", stdin=backup)
        await db.execute(f"DROP DATABASE {name} WITH (FORCE)")
        await db.execute(f"ALTER DATABASE {name}_restored RENAME TO {name}")


async def reconnect(world):
    world.db = world.org.connection = await world.connect()
