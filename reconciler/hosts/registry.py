"""The hosts, and which of them a database has."""

from reconciler.errors import ReconcilerError, UsageError
from reconciler.hosts.model.host import Model
from reconciler.hosts.nodease.host import Nodease
from reconciler.hosts.protocol import Host
from reconciler.postgres.connection import Connection, DatabaseError, explain
from reconciler.schema import hollow
from reconciler.settings import Settings

HOSTS: dict[str, Host] = {host.schema.folder: host for host in (Model(), Nodease())}


async def installed(connection: Connection) -> Host | None:
    """Any login can ask, of a schema of any version."""
    if not await _has_table(connection, "knowledge_lifecycle.schema_version"):
        return None
    return HOSTS["model" if await _has_table(connection, "knowledge_lifecycle.declared_model") else "nodease"]


async def require(connection: Connection) -> Host:
    if host := await installed(connection):
        await hollow.refuse(connection)
        return host
    raise DatabaseError("3F000", explain("3F000"))


async def recognize(connection: Connection) -> Host | None:
    """The installed host, or else the one whose application has brought its own table of events."""
    if host := await installed(connection):
        return host
    for host in HOSTS.values():
        if await _has_table(connection, host.schema.events_table):
            return host
    return None


async def to_install(connection: Connection, *, with_model: bool) -> Host:
    present = await installed(connection)
    host = HOSTS["model"] if with_model else present or HOSTS["nodease"]
    if present and present is not host:
        raise ReconcilerError(f"a database has one host, and this one's is {present.terms.title}. Nothing changed.")
    return host


async def refuse_others(connection: Connection, name: str, message: str) -> None:
    """For a command that only one host has."""
    if await installed(connection) not in (None, HOSTS[name]):
        raise ReconcilerError(message)


def require_event_types(host: Host | None, settings: Settings) -> None:
    """A daemon with only the other host's types would look healthy, and clean up nothing."""
    if host and set(host.schema.event_types).isdisjoint(settings.event_types):
        raise UsageError(
            f"RECONCILER_EVENT_TYPES names no event type of this database's host, {host.terms.title}: unset it"
        )


async def _has_table(connection: Connection, name: str) -> bool:
    # to_regclass() would need a right on the schema.
    query = """SELECT true FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
               WHERE n.nspname = $1 AND c.relname = $2"""
    return bool(await connection.fetchval(query, *name.split(".")))
