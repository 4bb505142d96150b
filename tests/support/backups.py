"""Backups and copies of a test's database."""

import asyncio
import subprocess
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace

from reconciler.postgres.connection import connect
from reconciler.sandbox.postgres import Postgres, find_programs
from tests.support.databases import new_database
from tests.support.installation import Installation


async def _run(program, *arguments, stdin=None):
    command = [find_programs() / program, *arguments]
    done = await asyncio.to_thread(subprocess.run, command, input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


async def dump(dsn, *options):
    return await _run("pg_dump", "--format=custom", "--compress=0", *options, dsn)


async def load(dsn, backup):
    await _run("pg_restore", "--single-transaction", f"--dbname={dsn}", stdin=backup)


async def restore(dsn, backup):
    """Replaces the database under whatever is connected to it."""
    server, _, name = dsn.rpartition("/")
    async with connect(f"{server}/template1") as db:
        await db.execute(f"CREATE DATABASE {name}_restored TEMPLATE template0")
        await _run("pg_restore", "--single-transaction", f"--dbname={dsn}_restored", stdin=backup)
        await db.execute(f"DROP DATABASE {name} WITH (FORCE)")
        await db.execute(f"ALTER DATABASE {name}_restored RENAME TO {name}")


async def reconnect(world):
    world.db = world.org.connection = await world.connect()


@asynccontextmanager
async def staging(world):
    """A dump of the world's database that is restored beside it, with the same settings."""
    async with new_database(world.dsn.rpartition("/")[0], "template0") as dsn:
        await load(dsn, await dump(world.dsn))
        async with beside(world, dsn) as copy:
            yield copy


@asynccontextmanager
async def beside(world, dsn):
    """The world's settings, on a copy of its database."""
    async with Installation(dsn, world.root, world.events_table) as copy:
        copy.settings = world.settings | {"database_url": dsn}
        if hasattr(world, "org"):
            copy.org = replace(world.org, connection=copy.db)
        yield copy


@contextmanager
def clone(postgres, *options):
    """A running server made from a physical backup of another. With --write-recovery-conf it is a standby."""
    copy = Postgres()
    copy.password = postgres.password
    try:
        copy.run("pg_basebackup", f"--dbname={postgres.url()}", f"--pgdata={copy.data}", "--checkpoint=fast", *options)
        copy.start()
        yield copy
    finally:
        copy.__exit__()


@contextmanager
def upgraded(postgres):
    """A running server that pg_upgrade has made from another, which it stops."""
    new = Postgres()
    new.password = postgres.password
    try:
        new.create()
        postgres.stop()
        for server in (postgres, new):
            # pg_upgrade connects through a socket in the new server's private folder.
            rules = server.data / "pg_hba.conf"
            rules.write_text(f"local all postgres trust\n{rules.read_text()}")
        folders = (f"--old-bindir={postgres.programs}", f"--old-datadir={postgres.data}", f"--new-datadir={new.data}")
        new.run("pg_upgrade", *folders, "--username=postgres", "--link")
        new.start()
        yield new
    finally:
        new.__exit__()
