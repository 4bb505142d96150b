"""Calls of the lifecycle functions inside the caller's transaction, which they never commit.

Each runs under a savepoint, so after a refusal the transaction can go on.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from uuid import UUID

from reconciler.gateway.errors import refusal

if TYPE_CHECKING:
    from asyncpg import Connection
    from asyncpg.pool import PoolConnectionProxy
    from sqlalchemy.orm import Session

Id = UUID | str
# What the methods return: a value, or an awaitable of it.
Done = TypeVar("Done")
EventId = TypeVar("EventId")
Answer = TypeVar("Answer")


class _Functions(ABC, Generic[Done, EventId, Answer]):
    def archive_knowledge_base(
        self, organization_id: Id, actor_id: Id, knowledge_base_id: Id, request_id: str | None = None
    ) -> Done:
        done: Done = self._call(
            "archive_knowledge_base", _ids(organization_id, actor_id, knowledge_base_id), request_id
        )
        return done

    def restore_knowledge_base(
        self, organization_id: Id, actor_id: Id, knowledge_base_id: Id, request_id: str | None = None
    ) -> Done:
        done: Done = self._call(
            "restore_knowledge_base", _ids(organization_id, actor_id, knowledge_base_id), request_id
        )
        return done

    def delete_knowledge_base(
        self, organization_id: Id, actor_id: Id, knowledge_base_id: Id, request_id: str | None = None
    ) -> EventId:
        event: EventId = self._call(
            "delete_knowledge_base", _ids(organization_id, actor_id, knowledge_base_id), request_id
        )
        return event

    def delete_document(
        self, organization_id: Id, actor_id: Id, document_id: Id, request_id: str | None = None
    ) -> EventId:
        event: EventId = self._call("delete_document", _ids(organization_id, actor_id, document_id), request_id)
        return event

    def undo_delete(self, organization_id: Id, actor_id: Id, event_id: Id, request_id: str | None = None) -> Done:
        done: Done = self._call("undo_delete", _ids(organization_id, actor_id, event_id), request_id)
        return done

    def redrive(
        self,
        organization_id: Id,
        actor_id: Id,
        event_id: Id,
        request_id: str | None = None,
        abandon_unreachable: bool = False,
    ) -> Done:
        done: Done = self._call(
            "redrive", _ids(organization_id, actor_id, event_id), request_id, bool(abandon_unreachable)
        )
        return done

    def under_legal_hold(self, organization_id: Id, knowledge_base_id: Id | None = None) -> Answer:
        ids = _ids(organization_id) if knowledge_base_id is None else _ids(organization_id, knowledge_base_id)
        answer: Answer = self._call("under_legal_hold", ids)
        return answer

    @abstractmethod
    def _call(self, function: str, ids: list[str], *more: object) -> Any: ...


class Lifecycle(_Functions[None, UUID, bool]):
    """For a synchronous SQLAlchemy session on psycopg2 or psycopg."""

    def __init__(self, session: "Session") -> None:
        self._session = session

    def _call(self, function: str, ids: list[str], *more: object) -> Any:
        arguments = _arguments(ids, more)
        query = f"SELECT knowledge_lifecycle.{function}({', '.join(['%s'] * len(arguments))})"
        # The function must see what the session has changed, and the session what the function has.
        self._session.flush()
        connection = self._session.connection()
        with _typed_errors(), connection.begin_nested():
            result = connection.exec_driver_sql(query, arguments).scalar()
        self._session.expire_all()
        return _plain(result)


class AsyncLifecycle(_Functions[Awaitable[None], Awaitable[UUID], Awaitable[bool]]):
    """For an asyncpg connection that is in a transaction."""

    def __init__(self, connection: "Connection[Any] | PoolConnectionProxy[Any]") -> None:
        self._connection = connection

    async def _call(self, function: str, ids: list[str], *more: object) -> Any:
        if not self._connection.is_in_transaction():
            raise RuntimeError("call this inside `async with connection.transaction()`: it would commit by itself")
        arguments = _arguments(ids, more)
        query = f"SELECT knowledge_lifecycle.{function}({', '.join(f'${n + 1}' for n in range(len(arguments)))})"
        with _typed_errors():
            async with self._connection.transaction():
                return _plain(await self._connection.fetchval(query, *arguments))


def _ids(*ids: Id) -> list[str]:
    """Raises ValueError for text that is no UUID."""
    return [str(UUID(str(each).strip())) for each in ids]


def _arguments(ids: list[str], more: tuple[object, ...]) -> tuple[object, ...]:
    """A request id is often a UUID object."""
    return (*ids, *(each if each is None or isinstance(each, bool) else str(each) for each in more))


def _plain(result: object) -> UUID | bool | None:
    """Drivers differ in how they give a UUID, and void."""
    if isinstance(result, bool):
        return result
    return UUID(str(result)) if result else None


@contextmanager
def _typed_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if typed := refusal(error):
            # The driver's error quotes the statement and its arguments.
            raise typed from None
        raise
