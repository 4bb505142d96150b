"""Typed calls of the SQL functions that say whose a store is, and which explain them."""

from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Any, NamedTuple, Self

from reconciler.postgres.connection import Connection
from reconciler.postgres.rows import rows_of

_PAGE = 200


class Judgement(NamedTuple):
    installation: str
    database: str
    ours: bool
    agreed: bool
    siblings: list[str]
    swapped: bool
    # Only a check gives these, and only to the owner.
    token: str = ""
    at: str = ""


class Question(NamedTuple):
    name: str
    address: str
    marker: str | None
    siblings: list[str]


class Held(NamedTuple):
    """A batch for which the answer must come from the database that leased it."""

    fence: str | None = None
    events: Collection[str] = ()


class OwnershipTables:
    """Each call is one transaction. The daemon makes only the first two."""

    def __init__(self, rows_of: Callable[..., Awaitable[list[Any]]]) -> None:
        self._rows_of = rows_of

    @classmethod
    def on(cls, connection: Connection) -> Self:
        return cls(partial(rows_of, connection))

    async def installation(self) -> str:
        (found,) = await self._rows_of("installation_id")
        return str(found)

    async def check(self, installation: str, question: Question, fresh: bool, held: Held) -> Judgement | None:
        rows = await self._rows_of(
            "check_store",
            installation=installation,
            **question._asdict(),
            fresh=fresh,
            fence=held.fence,
            events=list(held.events),
        )
        return Judgement(**rows[0]) if rows else None

    async def judge(self, question: Question) -> Judgement:
        (row,) = await self._rows_of("judge_store", **question._asdict())
        return Judgement(**row)

    async def not_ours(self) -> list[str]:
        return await self._rows_of("stores_not_ours")

    async def begin_adoption(self, name: str) -> tuple[str, str]:
        (row,) = await self._rows_of("begin_adoption", name=name)
        return row["token"], row["at"]

    async def finish_adoption(self, name: str, address: str, store: str | None) -> None:
        await self._rows_of("finish_adoption", name=name, address=address, store=store)

    async def become_original(self, names: list[str]) -> None:
        await self._rows_of("become_original", names=names)

    async def deletes_in_doubt(self, after: str) -> dict[str, list[str]]:
        rows = await self._rows_of("deletes_in_doubt", after=after, size=_PAGE)
        return {row["event"]: row["locators"] for row in rows}

    async def note_files_seen(self, events: list[str]) -> None:
        await self._rows_of("note_files_seen", events=events)
