"""Calls a SQL function on a command's connection, with the result that the daemon's pool gives for a step."""

import json
from typing import Any

from reconciler.engine.operations import call
from reconciler.postgres.connection import Connection


async def rows_of(connection: Connection, function: str, /, **arguments: object) -> list[Any]:
    parameters = ", ".join(f"p_{name} => ${number}" for number, name in enumerate(arguments, 1))
    query = f"SELECT coalesce(json_agg(r), '[]') FROM knowledge_lifecycle.{function}({parameters}) r"
    return list(json.loads(await call(connection, query, *arguments.values())))
