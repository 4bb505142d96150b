import uuid
from contextlib import asynccontextmanager

from reconciler.engine import policy
from reconciler.postgres.connection import connect


async def copy_database(connection, template, name):
    strategy = "STRATEGY file_copy" if connection.get_server_version().major >= 15 else ""
    await connection.execute(f"CREATE DATABASE {name} TEMPLATE {template} {strategy}")


@asynccontextmanager
async def new_database(server_url, template):
    name = f"test_{uuid.uuid4().hex}"
    async with connect(f"{server_url}/postgres") as connection:
        await copy_database(connection, template, name)
        yield f"{server_url}/{name}"
        await connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


async def end_grace(dsn):
    """Most tests want to see a cleanup at once."""
    async with connect(dsn) as connection:
        await policy.set_policy(connection, {"grace_seconds": 0})
