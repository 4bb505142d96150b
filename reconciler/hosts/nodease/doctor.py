"""Nodease's part in `doctor`: its tables, their foreign keys, and the journal."""

import uuid
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from reconciler.errors import UsageError
from reconciler.finding import Finding
from reconciler.hosts.nodease.schema import HOST_TABLES, missing_host_tables
from reconciler.journal.faults import Fault, JournalError
from reconciler.journal.standing import standing
from reconciler.postgres.connection import Connection
from reconciler.schema import catalog
from reconciler.schema.hosts import SQL
from reconciler.schema.replication import publications_of_all_tables
from reconciler.setting_names import ANY_STORE
from reconciler.settings import Settings
from reconciler.stores.stores import Stores


def require_prefix(settings: Settings) -> None:
    """Nodease tells a key from a path by the prefix."""
    if not settings.s3_prefix:
        raise UsageError(
            "RECONCILER_S3_PREFIX: must be a folder inside the bucket, such as uploads/. Only a model may use /."
        )
    for store in settings.stores.values():
        if store.scheme.kind == "s3" and urlsplit(store.url).path == "/":
            raise UsageError(f"{store.setting}: must name a folder inside the bucket. Only a model may use all of one.")


class NodeaseExamination:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._connection = connection
        self._settings = settings

    async def application(self, postgres: int) -> list[Finding]:
        if missing := await missing_host_tables(self._connection):
            detail = f"The host's tables are missing: {', '.join(missing)}."
            return [Finding("database", "problem", detail, "Point RECONCILER_DATABASE_URL at the host's database.")]
        require_prefix(self._settings)
        keys = [finding async for finding in _foreign_keys(self._connection)]
        published = map(_publication, await publications_of_all_tables(self._connection))
        return [Finding("database", "ok", f"PostgreSQL {postgres}, with the host's tables."), *keys, *published]

    async def tables(self) -> tuple[list[str], list[str]]:
        return [f"public.{name}" for name in HOST_TABLES], ["public.document_chunks", "public.documents"]

    def faults(self, faults: list[str]) -> list[Finding]:
        fix = "Undo that change; for row security, give the owner BYPASSRLS. Cleanup then resumes by itself."
        return [Finding("cleanup", "problem", f"Nothing is removed. {' '.join(faults)}", fix)] if faults else []

    async def own_work(self) -> list[Finding]:
        findings = await self._journal()
        if await self._documents_are_hidden():
            detail = "Row security may hide documents from this login, so no locators are sampled."
            findings.append(Finding("row_security", "warning", detail, "To sample, use a login with BYPASSRLS."))
        return findings

    async def sample(self, size: int) -> list[str] | None:
        if await self._documents_are_hidden():
            return None
        await self._connection.execute("SET LOCAL row_security = off")
        return await _draw(self._connection, size)

    async def stores(self, stores: Stores, sample_size: int) -> list[Finding]:
        return [] if stores else [Finding("stores", "problem", "None is configured.", f"Set {ANY_STORE}.")]

    async def _documents_are_hidden(self) -> bool:
        return bool(await catalog.hidden_by_row_security(self._connection, ["documents"]))

    async def _journal(self) -> list[Finding]:
        if not (found := await standing(self._connection, self._settings, whole=True)):
            return []
        # It is run with the daemon's settings, and a daemon with these would get no work.
        if problem := found.problem or (None if self._settings.journal else JournalError(Fault.NOT_CONFIGURED)):
            return [Finding("journal", "problem", problem.finding, problem.fault.remedy)]
        if not found.in_use:
            return [Finding("journal", "ok", "It can be listed. Its use begins when a replica starts with it.")]
        return [Finding("journal", "ok", "It is complete, and the database knows all of it.")]


def _publication(name: str) -> Finding:
    detail = f"The publication {name!r} is for all tables, so replication stops at the first of reconciler's own."
    fix = "Replace it with one that names its tables: see docs/guides/migrations-and-backups.md#logical-replication."
    return Finding("publications", "warning", detail, fix)


async def _foreign_keys(connection: Connection) -> AsyncIterator[Finding]:
    unknown = await connection.fetch((SQL / "nodease/checks/unknown_foreign_keys.sql").read_text())
    for key in unknown:
        name = f"{key['name']!r} of {key['child']!r}"
        if key["blocks"]:
            fix = "Make it ON DELETE CASCADE or SET NULL, or remove its rows before each delete."
            yield Finding("foreign_keys", "problem", f"{name} will block deletes from {key['parent']}.", fix)
        else:
            fix = "Check that this is intended, that its column is indexed, and that few rows refer to each."
            yield Finding("foreign_keys", "warning", f"{name} follows deletes from {key['parent']}, unpaged.", fix)
    if not unknown:
        yield Finding("foreign_keys", "ok", "Only known ones point at the tables that are purged.")


async def _draw(connection: Connection, size: int) -> list[str] | None:
    """From a random place in the order of ids. None if this login cannot read the documents."""
    if not await connection.fetchval("SELECT has_table_privilege(to_regclass('public.documents'), 'SELECT')"):
        return None
    live = "SELECT file_path FROM public.documents WHERE file_path <> '' AND status <> 'delete_pending'"
    rows = await connection.fetch(
        f"({live} AND id >= $1 ORDER BY id LIMIT $2) UNION ALL ({live} AND id < $1 ORDER BY id LIMIT $2) LIMIT $2",
        *(uuid.uuid4(), size),
    )
    return [row[0] for row in rows]
