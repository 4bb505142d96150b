"""What is installed, who may use it, and what else depends on the rows that we delete."""

from collections.abc import AsyncIterator
from datetime import timedelta

from reconciler.doctor import search_path
from reconciler.engine import operations
from reconciler.finding import Finding
from reconciler.hosts.protocol import Examination, Host
from reconciler.postgres.connection import Connection
from reconciler.reasons import Reason
from reconciler.schema import catalog
from reconciler.schema.catalog import SCHEMA_VERSION
from reconciler.schema.hosts import SQL

_MIGRATE = "Run `reconciler migrate` as the owner of the application's tables."
# An application's own long transactions, such as an ingestion, can take ten minutes.
_LONG_TRANSACTION = timedelta(minutes=30)
# Every writer of an indexed table runs these to keep an index up to date, and they read nothing. The last is a
# trigger, which whoever adds a partition must be able to copy.
_PUBLIC_FUNCTIONS = [
    *("locator_key", "as_text", "json_text", "uuid_text", "number_text"),
    *("as_json", "list_items", "prefix_lengths", "key_digits", "locator_prefixes", "entries_[0-9a-f]{16}"),
    *("capture_row", "is_in_model"),
]

_OF_STORES = (
    Reason.STORE_NOT_CONFIGURED,
    Reason.STORE_NOT_TRUSTED,
    Reason.STORE_UNAVAILABLE,
    Reason.STORE_DENIED,
    Reason.FILTER_REFUSED,
)


async def examine(connection: Connection, host: Host, own: Examination) -> AsyncIterator[Finding]:
    version = connection.get_server_version().major
    if version < 14:
        yield Finding("database", "problem", f"PostgreSQL {version}.", "Upgrade to PostgreSQL 14 or later.")
        return
    findings = await own.application(version)
    for finding in findings:
        yield finding
    if findings[0].level == "problem":
        return
    if await connection.fetchval(
        "SELECT pg_is_in_recovery() OR current_setting('default_transaction_read_only')::boolean"
    ):
        detail = "The database is a standby or is read-only by default, so nothing can be cleaned up."
        fix = "Connect to the primary, and turn default_transaction_read_only off for the daemon's login."
        yield Finding("writes", "problem", detail, fix)

    schema = await connection.fetchrow(
        """SELECT has_schema_privilege(oid, 'USAGE') AS usable, pg_has_role(nspowner, 'USAGE') AS owned
           FROM pg_namespace WHERE nspname = 'knowledge_lifecycle'"""
    )
    if schema is None:
        yield Finding("schema", "problem", "reconciler is not installed.", _MIGRATE)
        return
    granted = schema["usable"] and (schema["owned"] or await can_call(connection, "installed_version()"))
    if granted:
        yield await _schema(connection)
    else:
        yield Finding("privileges", "problem", "This login has no grant.", "Run `reconciler grant` for it.")
        # It cannot read what was installed, so only what the files define can be looked for.
        if not host.schema.triggers():
            return
    tables, content = await own.tables()
    for check, fault, broken in (
        ("indexes", "Missing, invalid or altered", await host.verifier.broken(connection, "index")),
        (host.terms.triggers, "Missing, disabled or altered", await host.verifier.broken(connection, "trigger")),
        ("functions", "Missing or altered", await catalog.broken_routines(connection)),
    ):
        if broken:
            yield Finding(check, "problem", f"{fault}: {', '.join(broken)}.", _MIGRATE)
        else:
            yield Finding(check, "ok", "All in place.")
    async for finding in _privileges(connection, content, owned=schema["owned"]):
        yield finding
    if schema["owned"]:
        fix = "Give the daemon a login of its own, with `reconciler grant worker`, and run doctor with that."
        yield Finding("login", "warning", "This login is the owner or a superuser, which the daemon need not be.", fix)
    async for finding in search_path.examine(connection, host.schema, tables):
        yield finding
    # Last, because these call functions of ours, which fail if something above is broken.
    if granted:
        async for finding in transactions(connection, _LONG_TRANSACTION):
            yield finding
        async for finding in _queue(connection, own):
            yield finding


async def transactions(connection: Connection, limit: timedelta) -> AsyncIterator[Finding]:
    if not await can_call(connection, "oldest_transaction()"):
        return
    age = await connection.fetchval("SELECT knowledge_lifecycle.oldest_transaction()")
    if age is not None and age >= limit:
        yield Finding(
            "transactions",
            "warning",
            f"A transaction has been open for {age // timedelta(minutes=1)} minutes. Until it ends, its locks stay, "
            "vacuum cannot free deleted rows, and the queue gets slower.",
            "Find it in pg_stat_activity or pg_prepared_xacts, and end it.",
        )


async def can_call(connection: Connection, function: str) -> bool:
    allowed = "SELECT has_function_privilege(to_regprocedure('knowledge_lifecycle.' || $1), 'EXECUTE')"
    return bool(await connection.fetchval(allowed, function))


async def _schema(connection: Connection) -> Finding:
    installed = await catalog.installed(connection)
    detail = f"Version {installed.ready_version}; this release needs {SCHEMA_VERSION}."
    if installed.ready_version < SCHEMA_VERSION:
        return Finding("schema", "problem", detail, _MIGRATE)
    if installed.oldest_served > SCHEMA_VERSION:
        return Finding("schema", "problem", f"{detail} It is no longer served.", "Upgrade reconciler.")
    return Finding("schema", "ok", detail)


async def _queue(connection: Connection, own: Examination) -> AsyncIterator[Finding]:
    """What the daemon has already run into, which this login or this machine may be unable to see."""
    if not await can_call(connection, "queue_status()") or not await can_call(connection, "list_faults()"):
        return
    faults = await operations.faults(connection)
    for finding in own.faults(faults):
        yield finding
    if faults:
        return
    backlog = await operations.backlog(connection)
    if backlog.organizations == 0:
        fix = "Bind it to an active manager with `reconciler grant operator`."
        yield Finding("privileges", "warning", "This login sees no organization.", fix)
    for reason, count in backlog.dead.items():
        fix = f"{reason.remedy} `reconciler events list` shows them."
        yield Finding("dead_letters", "problem", f"Events that are dead letters with {reason}: {count}.", fix)
    for reason, count in backlog.waiting.items():
        if reason.startswith(("volume_", "s3_", "database_")) or reason in _OF_STORES:
            yield Finding("queue", "problem", f"Events that wait with {reason}: {count}.", reason.remedy)


async def _privileges(connection: Connection, content: list[str], *, owned: bool) -> AsyncIterator[Finding]:
    open_to_all = await connection.fetchval(
        """SELECT count(*) FROM pg_proc WHERE pronamespace = 'knowledge_lifecycle'::regnamespace
           AND proname !~ $1 AND has_function_privilege('public', oid, 'EXECUTE')""",
        f"^({'|'.join(_PUBLIC_FUNCTIONS)})$",
    )
    findings = []
    if open_to_all:
        findings.append(Finding("privileges", "problem", f"PUBLIC can execute {open_to_all} functions.", _MIGRATE))
    logins = await connection.fetch((SQL / "engine/checks/logins.sql").read_text(), content) if owned else []
    for login in logins:
        who = f"The {login['job']} login {login['login']!r}"
        if login["dropped"]:
            fix = "Create it again and run `reconciler migrate`, or run `reconciler grant` with --revoke."
            findings.append(Finding("privileges", "warning", f"{who} no longer exists.", fix))
        elif login["lacking"]:
            findings.append(Finding("privileges", "problem", f"{who} cannot call all of its functions.", _MIGRATE))
        elif login["reads_content"] and login["job"] != "gateway":
            fix = "Revoke its rights on the application's tables, or use a login of its own."
            findings.append(Finding("privileges", "warning", f"{who} can read the application's content.", fix))
    detail = "PUBLIC can read and change nothing." + (f" Logins granted: {len(logins)}." if owned else "")
    for finding in findings or [Finding("privileges", "ok", detail)]:
        yield finding
