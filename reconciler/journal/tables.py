"""Typed calls of the journal's SQL functions, which explain them."""

import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple, Self
from uuid import UUID

from reconciler.engine.operations import call
from reconciler.postgres.connection import Connection
from reconciler.postgres.rows import rows_of

_PAGE = 10_000


class JournalState(NamedTuple):
    journal: str | None
    checked: str
    newest: str
    lost: int
    fault: str | None
    compared: bool
    pending: bool
    privileged: bool
    permit: str


class JournalTables:
    """What the daemon and the commands both call. Each call is one transaction."""

    def __init__(self, rows_of: Callable[..., Awaitable[list[Any]]]) -> None:
        self._rows_of = rows_of

    @classmethod
    def on(cls, connection: Connection) -> Self:
        return cls(partial(rows_of, connection))

    async def state(self) -> JournalState:
        (row,) = await self._rows_of("journal_state")
        return JournalState(**row)

    async def segments(self, after: str) -> dict[str, int | None]:
        sizes: dict[str, int | None] = {}
        while True:
            (page,) = await self._rows_of("journal_segments", after=after, size=_PAGE)
            sizes |= page
            if len(page) < _PAGE:
                return sizes
            after = max(page)

    async def start(self, permit: str, journal: str | None) -> None:
        await self._rows_of("start_journal", permit=permit, journal=journal)

    async def seal(self, permit: str, newest: str) -> dict[str, str] | None:
        return next(iter(await self._rows_of("seal_segment", permit=permit, newest=newest)), None)

    async def written(self, permit: str, name: str, size: int) -> bool:
        (more,) = await self._rows_of("segment_written", permit=permit, name=name, size=size)
        return bool(more)

    async def record(self, permit: str, newest: str | None, lost: int, first: str | None, fault: str | None) -> None:
        await self._rows_of("record_comparison", permit=permit, newest=newest, lost=lost, first_lost=first, fault=fault)


async def lacks(connection: Connection, organization: UUID) -> bool:
    return bool(await call(connection, "SELECT knowledge_lifecycle.journal_lacks($1)", organization))


async def stop(connection: Connection) -> None:
    await call(connection, "SELECT knowledge_lifecycle.stop_journal()")


async def may_replay(connection: Connection) -> bool:
    query = "SELECT has_function_privilege('knowledge_lifecycle.finish_replay(text, jsonb)', 'EXECUTE')"
    return bool(await call(connection, query))


# These take entries as JSON text.


async def replay_hold(connection: Connection, changes: list[str]) -> list[str | None]:
    query = "SELECT array_agg(knowledge_lifecycle.replay_hold(change::jsonb)) FROM unnest($1::text[]) change"
    return list(await call(connection, query, changes))


async def replay_undo(connection: Connection, entry: str) -> str | None:
    result: str | None = await call(connection, "SELECT knowledge_lifecycle.replay_undo($1::text::jsonb)", entry)
    return result


async def replay_documents(connection: Connection, entries: list[str]) -> tuple[int, list[UUID]]:
    query = "SELECT to_json(knowledge_lifecycle.replay_document_deletes($1::text::jsonb))"
    result = json.loads(await call(connection, query, f"[{','.join(entries)}]"))
    return result["deleted"], [UUID(each) for each in result["kept"]]


async def replay_knowledge_base(connection: Connection, entry: str) -> tuple[int | None, bool]:
    documents, kept = await call(connection, "SELECT knowledge_lifecycle.replay_knowledge_base($1::text::jsonb)", entry)
    return documents, kept


async def finish_replay(connection: Connection, permit: str, segments: dict[str, int]) -> None:
    await call(
        connection, "SELECT knowledge_lifecycle.finish_replay($1, $2::text::jsonb)", permit, json.dumps(segments)
    )
