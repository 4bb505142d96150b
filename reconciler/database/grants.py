"""Privileges: none for PUBLIC, and for each remembered login the least that its job needs."""

from enum import StrEnum

from reconciler.database.connection import Connection


class Job(StrEnum):
    GATEWAY = "gateway"
    WORKER = "worker"
    OPERATOR = "operator"


async def reapply(connection: Connection) -> None:
    await connection.execute("SELECT knowledge_lifecycle.apply_grants()")
