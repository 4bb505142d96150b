"""What is installed, who may use it, and what else depends on the rows that we delete."""

from collections.abc import AsyncIterator
from datetime import timedelta

from reconciler.doctor import search_path
from reconciler.doctor.finding import Finding
from reconciler.engine import operations
from reconciler.hosts.model import operations as model_operations
from reconciler.hosts.model.operations import ModelStatus
from reconciler.postgres.connection import Connection
from reconciler.schema import catalog, drift
from reconciler.schema.catalog import SCHEMA_VERSION
from reconciler.schema.hosts import MODEL, NODEASE, SQL, Host

_MIGRATE = "Run `reconciler migrate` as the owner of the host's tables."
# The host's own longest transaction, an ingestion, takes up to ten minutes.
_LONG_TRANSACTION = timedelta(minutes=30)
_NODEASE_CONTENT = ["public.document_chunks", "public.documents"]
# Every writer of an indexed table runs these to keep an index up to date, and they read nothing. The last is a
# trigger, which whoever adds a partition must be able to copy.
_PUBLIC_FUNCTIONS = ["locator_key", "as_text", "json_text", "uuid_text", "number_text", "capture_row"]


async def model_status(connection: Connection) -> ModelStatus | None:
    """None for a login that has no grant."""
    return await model_operations.status(connection) if await _can_call(connection, "model_status()") else None


async def examine(connection: Connection, host: Host | None, status: ModelStatus | None) -> AsyncIterator[Finding]:
    model = host is MODEL
    if not model and (missing := await catalog.missing_host_tables(connection)):
        detail = f"The host's tables are missing: {', '.join(missing)}."
        fix = "Point RECONCILER_DATABASE_URL at the host's database."
        if host is None:
            fix += " For an application other than Nodease, run `reconciler migrate --model FILE`."
        yield Finding("database", "problem", detail, fix)
        return
    version = connection.get_server_version().major
    if version < 14:
        yield Finding("database", "problem", f"PostgreSQL {version}.", "Upgrade to PostgreSQL 14 or later.")
        return
    if model:
        yield Finding("database", "ok", f"PostgreSQL {version}, with a model.")
    else:
        yield Finding("database", "ok", f"PostgreSQL {version}, with the host's tables.")
        async for finding in _foreign_keys(connection):
            yield finding

    schema = await connection.fetchrow(
        """SELECT has_schema_privilege(oid, 'USAGE') AS usable, pg_has_role(nspowner, 'USAGE') AS owned
           FROM pg_namespace WHERE nspname = 'knowledge_lifecycle'"""
    )
    if schema is None:
        yield Finding("schema", "problem", "reconciler is not installed.", _MIGRATE)
        return
    # With a model every login may use the schema.
    granted = schema["usable"] and (not model or schema["owned"] or await _can_call(connection, "installed_version()"))
    if granted:
        yield await _schema(connection)
    else:
        yield Finding("privileges", "problem", "This login has no grant.", "Run `reconciler grant` for it.")
        if model:
            return
    if model:
        indexes, triggers = (
            await drift.broken_in_model(connection, "index"),
            await drift.broken_in_model(connection, "trigger"),
        )
        tables = content = status.tables if status else []
    else:
        indexes, triggers = await catalog.broken_indexes(connection), await catalog.broken_triggers(connection)
        tables, content = [f"public.{name}" for name in catalog.HOST_TABLES], _NODEASE_CONTENT
    for check, fault, broken in (
        ("indexes", "Missing, invalid or altered", indexes),
        ("triggers" if model else "guards", "Missing, disabled or altered", triggers),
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
    async for finding in search_path.examine(connection, host or NODEASE, tables):
        yield finding
    # Last, because these call functions of ours, which fail if something above is broken.
    if granted:
        async for finding in transactions(connection, _LONG_TRANSACTION):
            yield finding
        async for finding in _queue(connection, model=model):
            yield finding


async def transactions(connection: Connection, limit: timedelta) -> AsyncIterator[Finding]:
    if not await _can_call(connection, "oldest_transaction()"):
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


async def _can_call(connection: Connection, function: str) -> bool:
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


async def _queue(connection: Connection, *, model: bool) -> AsyncIterator[Finding]:
    """What the daemon has already run into, which this login or this machine may be unable to see."""
    if not await _can_call(connection, "queue_status()") or not await _can_call(connection, "list_faults()"):
        return
    if faults := await operations.faults(connection):
        fix = "Undo that change; for row security, give the owner BYPASSRLS. Cleanup then resumes by itself."
        if model:
            fix = (
                "Run `reconciler migrate`, with --model and a corrected file if a table or column has changed. "
                "For row security, give the owner BYPASSRLS. Cleanup then resumes by itself."
            )
        yield Finding("model" if model else "cleanup", "problem", f"Nothing is removed. {' '.join(faults)}", fix)
        return
    if model:
        yield Finding("model", "ok", "It matches the database.")
    backlog = await operations.backlog(connection)
    if backlog.organizations == 0:
        fix = "Bind it to an active manager with `reconciler grant operator`."
        yield Finding("privileges", "warning", "This login sees no organization.", fix)
    for reason, count in backlog.dead.items():
        fix = f"{reason.remedy} `reconciler events list` shows them."
        yield Finding("dead_letters", "warning", f"Events that are dead letters with {reason}: {count}.", fix)
    for reason, count in backlog.waiting.items():
        if reason.startswith(("volume_", "s3_", "database_")):
            yield Finding("queue", "problem", f"Events that wait with {reason}: {count}.", reason.remedy)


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


async def _privileges(connection: Connection, content: list[str], *, owned: bool) -> AsyncIterator[Finding]:
    open_to_all = await connection.fetchval(
        """SELECT count(*) FROM pg_proc WHERE pronamespace = 'knowledge_lifecycle'::regnamespace
           AND proname::text <> ALL ($1) AND has_function_privilege('public', oid, 'EXECUTE')""",
        _PUBLIC_FUNCTIONS,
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
            fix = "Revoke its rights on the host's tables, or use a login of its own."
            findings.append(Finding("privileges", "warning", f"{who} can read the host's content.", fix))
    detail = "PUBLIC can read and change nothing." + (f" Logins granted: {len(logins)}." if owned else "")
    for finding in findings or [Finding("privileges", "ok", detail)]:
        yield finding
