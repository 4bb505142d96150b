"""Connections for commands, and what may be said when the database fails."""

import errno
import os
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import asyncpg

from reconciler.errors import ReconcilerError, UsageError
from reconciler.postgres.driver import TracelessConnection
from reconciler.postgres.url import DatabaseUrl, Route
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
    "25006": "the database is read-only, and no primary answered: name the primary in RECONCILER_DATABASE_URL",
    "53100": "the database server's disk is full",
    "53300": "the database has no connection to spare: see max_connections and the login's connection limit",
    "57P03": "the database is starting, stopping or recovering: try again",
    "55P03": "another transaction holds a lock that this needs, and nothing changed: try again",
    "40P01": "this ran into a deadlock, and nothing changed: try again",
    "57014": "the statement was cancelled or ran out of time",
    "KL403": "permission.denied: this login or actor may not do that for this organization",
    "KL404": "resource.hidden: it does not exist, is in the wrong state, or is not this actor's to see",
    "KL425": NOT_INSTALLED,
    "KL503": "the database is not fit for cleanup, so nothing is removed: `reconciler doctor` names the cause",
    "KL426": "the database's schema no longer serves this release: upgrade reconciler",
}


class DatabaseError(ReconcilerError):
    def __init__(self, sqlstate: str | None, message: str) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate
        self.step: str | None = None


class _UnreadableFile(OSError):
    """Not a UsageError, which would end a daemon while its certificate is being replaced."""


def explain(sqlstate: str | None, error: BaseException | None = None) -> str:
    if sqlstate in _EXPLANATIONS:
        return f"{_EXPLANATIONS[sqlstate]} (SQLSTATE {sqlstate})"
    facts = summary(error) if error else f"sqlstate {sqlstate}"
    if isinstance(error, ssl.SSLCertVerificationError):
        return "the database's certificate is expired, untrusted or for another name: check it and sslrootcert"
    if isinstance(error, _UnreadableFile):
        return str(error)
    if isinstance(error, ssl.SSLError):
        return "TLS with the database failed: check sslmode, and the files in sslrootcert, sslcert and sslkey"
    if isinstance(error, ConnectionError) and str(error).endswith("rejected SSL upgrade"):
        return "the database does not offer TLS, which sslmode or sslrootcert demands"
    if isinstance(error, socket.gaierror):
        return "cannot reach the database: the host name in RECONCILER_DATABASE_URL does not resolve"
    if isinstance(error, asyncpg.TargetServerAttributeNotMatched):
        return "no host in RECONCILER_DATABASE_URL is of the kind that target_session_attrs asks for"
    if isinstance(error, TimeoutError):
        return "the database did not answer in time: check RECONCILER_DATABASE_URL, the server, and its locks"
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return "there is no space left for the output"
    if isinstance(error, asyncpg.InternalClientError):
        return f"the database driver failed, because the connection broke or it could not read an answer ({facts})"
    if sqlstate is None or sqlstate.startswith(("08", "57P")):
        return f"cannot reach the database: check RECONCILER_DATABASE_URL and the server ({facts})"
    return f"the database reported an error ({facts})"


@contextmanager
def checking_url(setting: str) -> Iterator[None]:
    """Goes around a connection attempt, which is where the driver reads the URL."""
    try:
        yield
    except OSError:
        # A refused certificate is a ValueError too, but it is the server's to renew, and must not end a daemon.
        raise
    except (ValueError, OverflowError):
        raise UsageError(
            f"{setting} (or a PG* variable) has an invalid option, or sslmode needs an sslrootcert"
        ) from None


# The host that answered last is tried first, so that a silent one costs its timeout only once.
_last_used: dict[object, tuple[str | None, int | None]] = {}


async def open_connection(
    dsn: str | Route | None,
    *,
    connect_seconds: float,
    command_timeout: float | None,
    primary: bool = True,
    **options: Any,
) -> Connection:
    """Tries the hosts in turn, each for the URL's connect_timeout or else `connect_seconds`.

    Without `primary`, the URL's target_session_attrs applies, and by default a standby serves if no primary does.
    """
    route = dsn if isinstance(dsn, Route) else Route.of(dsn)
    place = route.dsn, *route.addresses
    for name, path in route.tls_files.items():
        if not os.access(path, os.R_OK):
            raise _UnreadableFile(f"the file that {name} names cannot be read: check {route.setting} and PGSSL*")
    if primary:
        kinds = ["read-write"]
    elif route.session_attributes == "prefer-standby":
        kinds = ["standby", "any"]
    elif route.session_attributes:
        kinds = [route.session_attributes]
    else:
        kinds = ["read-write", "any"] if len(route.addresses) > 1 else ["any"]

    addresses = sorted(route.addresses, key=lambda address: address != _last_used.get(place))
    options = CONNECT_OPTIONS | options | {"connection_class": TracelessConnection}
    options |= {"timeout": route.connect_seconds or connect_seconds, "command_timeout": command_timeout}
    failures: list[Exception] = []
    for kind in kinds:
        options["target_session_attrs"] = kind
        of_another_kind = []
        for host, port in addresses:
            try:
                with checking_url(route.setting):
                    connection: Connection = await asyncpg.connect(route.dsn, host=host, port=port, **options)
            except asyncpg.TargetServerAttributeNotMatched as error:
                of_another_kind.append((host, port))
                failures.append(asyncpg.ReadOnlySQLTransactionError("no primary") if primary else error)
            except asyncpg.UndefinedObjectError as error:
                # An option that the driver does not know, such as a mistyped sslmode, goes to the server as a setting.
                for name in DatabaseUrl.parse(route.dsn).options:
                    if f'"{name}"' in str(error):
                        raise UsageError(f"{route.setting}: {name!r} is not a known option") from None
                failures.append(error)
            except FAILURES as error:
                failures.append(error)
            else:
                _last_used[place] = host, port
                return connection
        addresses = of_another_kind
    raise min(failures, key=_vagueness)


def _vagueness(error: Exception) -> int:
    """A refusal says more than a standby does, and a standby more than silence."""
    if isinstance(error, asyncpg.ReadOnlySQLTransactionError | asyncpg.TargetServerAttributeNotMatched):
        return 1
    return 0 if isinstance(error, asyncpg.PostgresError | ssl.SSLError) else 2


@asynccontextmanager
async def connect(
    dsn: str | None, timeout: float | None = 60, *, primary: bool = True, name: str = "reconciler"
) -> AsyncIterator[Connection]:
    """A connection whose failures come out as DatabaseError. `timeout` limits each statement."""
    try:
        connection = await open_connection(
            dsn,
            connect_seconds=10,
            command_timeout=timeout,
            primary=primary,
            server_settings={"application_name": name},
        )
        try:
            yield connection
        finally:
            await connection.close(timeout=2)
    except BrokenPipeError:
        raise
    except FAILURES as error:
        sqlstate = getattr(error, "sqlstate", None)
        raise DatabaseError(sqlstate, explain(sqlstate, error)) from error
