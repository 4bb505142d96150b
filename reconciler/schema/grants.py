"""Privileges: none for PUBLIC, and for each remembered login the least that its job needs."""

from enum import StrEnum
from uuid import UUID

from asyncpg import Record

from reconciler.errors import ReconcilerError
from reconciler.postgres.connection import NOT_INSTALLED, Connection
from reconciler.schema import catalog


class Job(StrEnum):
    GATEWAY = "gateway"
    WORKER = "worker"
    OPERATOR = "operator"


async def reapply(connection: Connection) -> None:
    await connection.execute("SELECT knowledge_lifecycle.apply_grants()")


async def grant(connection: Connection, job: Job, login: str, user: UUID | None) -> None:
    async with connection.transaction():
        await _require_installed(connection)
        role = await _role(connection, login)
        if role is None:
            raise ReconcilerError(f"there is no login {login!r}: create it first, with CREATE ROLE ... LOGIN")
        if user is not None:
            if role["owns"]:
                raise ReconcilerError(f"{login!r} owns the schema or is a superuser, so it cannot be bound to a user")
            if not role["rolcanlogin"]:
                raise ReconcilerError(f"{login!r} cannot log in, and the members of a group are not bound by it")
        mixed = "SELECT job FROM knowledge_lifecycle.logins WHERE login = $1 AND (job = 'operator') <> $2"
        if other := await connection.fetchval(mixed, login, job is Job.OPERATOR):
            raise ReconcilerError(f"{login!r} has the {other} grant, and an operator needs a login of its own")
        await connection.execute(
            """INSERT INTO knowledge_lifecycle.logins VALUES ($1, $2, $3)
               ON CONFLICT (login, job) DO UPDATE SET user_id = excluded.user_id""",
            *(login, job, user),
        )
        await reapply(connection)


async def revoke(connection: Connection, job: Job, login: str) -> None:
    async with connection.transaction():
        await _require_installed(connection)
        forget = "DELETE FROM knowledge_lifecycle.logins WHERE login = $1 AND job = $2 RETURNING true"
        if not await connection.fetchval(forget, login, job):
            raise ReconcilerError(f"{login!r} does not have the {job} grant")
        await reapply(connection)


async def _require_installed(connection: Connection) -> None:
    """An earlier schema's apply_grants() takes nothing back."""
    if (await catalog.installed(connection)).version < catalog.SCHEMA_VERSION:
        raise ReconcilerError(NOT_INSTALLED)


async def _role(connection: Connection, login: str) -> Record | None:
    return await connection.fetchrow(
        """SELECT r.rolcanlogin, pg_has_role(r.oid, n.nspowner, 'MEMBER') AS owns
           FROM pg_roles r, pg_namespace n WHERE r.rolname::text = $1 AND n.nspname = 'knowledge_lifecycle'""",
        login,
    )
