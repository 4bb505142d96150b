"""Connections for commands, and what may be said when the database fails."""

import errno
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import asyncpg

from reconciler.errors import ReconcilerError, UsageError
from reconciler.telemetry.logs import summary

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

# No prepared statement outlives its call and no setting is made, so a transaction pooler can stand between.
CONNECT_OPTIONS: dict[str, Any] = {
    "statement_cache_size": 0,
    "server_settings": {"application_name": "reconciler"},
}
FAILURES = (
    OSError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)

NOT_INSTALLED = "reconciler is not installed in this database, or is out of date: run `reconciler migrate`"
_EXPLANATIONS = {
    "28000": "the database refused the login: check RECONCILER_DATABASE_URL and pg_hba.conf",
    "28P01": "the database refused the password in RECONCILER_DATABASE_URL",
    "3D000": "the database named in RECONCILER_DATABASE_URL does not exist",
    "3F000": NOT_INSTALLED,
    "42883": NOT_INSTALLED,
    "42501": "this login lacks the privilege: use the tables' owner, or see `reconciler grant --help`",
    "42704": "the server does not know an option in RECONCILER_DATABASE_URL, or an object is missing",
    "25006": "the database is read-only: connect to the primary",
    "55P03": "another transaction holds a lock that this needs, and nothing changed: try again",
    "40P01": "this ran into a deadlock, and nothing changed: try again",
    "57014": "the statement was cancelled or ran out of time",
    "KL403": "permission.denied: the actor is no manager of the organization, or this login is bound to another user",
    "KL404": "resource.hidden: it does not exist, is in the wrong state, or is not this actor's to see",
    "KL425": NOT_INSTALLED,
    "KL426": "the database's schema no longer serves this release: upgrade reconciler",
}


class DatabaseError(ReconcilerError):
    def __init__(self, sqlstate: str | None, message: str) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate
        self.step: str | None = None


def explain(sqlstate: str | None, error: BaseException | None = None) -> str:
    if sqlstate in _EXPLANATIONS:
        return f"{_EXPLANATIONS[sqlstate]} (SQLSTATE {sqlstate})"
    facts = summary(error) if error else f"sqlstate {sqlstate}"
    if isinstance(error, ssl.SSLCertVerificationError):
        return "the database's certificate is expired, untrusted or for another name: check it and sslrootcert"
    if isinstance(error, TimeoutError):
        return "the database did not answer in time: check RECONCILER_DATABASE_URL, the server, and its locks"
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return "there is no space left for the output"
    if sqlstate is None or sqlstate.startswith(("08", "57P")):
        return f"cannot reach the database: check RECONCILER_DATABASE_URL and the server ({facts})"
    return f"the database reported an error ({facts})"


@contextmanager
def checking_url() -> Iterator[None]:
    """Goes around a connection attempt, which is where the driver reads the URL."""
    try:
        yield
    except OSError:
        # A refused certificate is a ValueError too, but it is the server's to renew, and must not end a daemon.
        raise
    except (ValueError, OverflowError):
        raise UsageError(
            "RECONCILER_DATABASE_URL (or a PG* variable) has an invalid port, sslmode or other option"
        ) from None


@asynccontextmanager
async def connect(dsn: str | None, timeout: float | None = 60) -> AsyncIterator[Connection]:
    """A connection whose failures come out as DatabaseError. `timeout` limits each statement."""
    try:
        with checking_url():
            connection = await asyncpg.connect(dsn, timeout=10, command_timeout=timeout, **CONNECT_OPTIONS)
        try:
            yield connection
        finally:
            await connection.close(timeout=2)
    except BrokenPipeError:
        raise
    except FAILURES as error:
        sqlstate = getattr(error, "sqlstate", None)
        raise DatabaseError(sqlstate, explain(sqlstate, error)) from error
