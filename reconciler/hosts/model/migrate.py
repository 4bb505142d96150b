"""A model's part in `migrate` and `uninstall`."""

import time
from dataclasses import replace

from reconciler.engine.trust import StoredTrust
from reconciler.errors import ReconcilerError
from reconciler.hosts.model import check, evidence, identities, stores
from reconciler.hosts.model import operations as model_operations
from reconciler.hosts.model.edits import edits
from reconciler.hosts.model.evidence import Caution
from reconciler.hosts.model.install import CompiledModel, host_for, stored_source
from reconciler.hosts.model.lookout import look_once
from reconciler.hosts.model.mistakes import printable
from reconciler.hosts.model.resolve import installed_rules, resolve
from reconciler.postgres.connection import Connection
from reconciler.postgres.long_reads import giving_way
from reconciler.reasons import Reason
from reconciler.schema.ddl import Say
from reconciler.schema.hosts import SQL, HostSchema
from reconciler.settings import Settings
from reconciler.stores.stores import open_stores
from reconciler.telemetry.metrics import Metrics

_LOCKING_SECONDS = 0.5


async def plan(
    connection: Connection, settings: Settings, say: Say, model: str | None, create_tables: bool
) -> HostSchema:
    if model is not None:
        return await _new_model(connection, settings, say, model)
    if not (source := await stored_source(connection)):
        raise ReconcilerError("this database has lost its stored model, and nothing changed: pass --model FILE")
    addresses = await _addresses(settings)
    try:
        host = await _compiled(connection, addresses, source, strict=False)
    except ReconcilerError as error:
        raise ReconcilerError(
            f"the stored model no longer matches the database, and nothing changed. Pass a corrected one with --model."
            f"\n{error}"
        ) from None
    if await identities.can_read(connection, "model_evidence"):
        return host
    found = await _checked(settings, source, strict=False)
    # The look for references that follows finds the rest, and knows their columns.
    return replace(host, inherited=[each for each in found.evidence if " -> " not in str(each.ignore)])


async def _new_model(connection: Connection, settings: Settings, say: Say, source: str) -> CompiledModel:
    addresses = await _addresses(settings)
    # A login that cannot install it should not wait for the samples.
    await _compiled(connection, addresses, source, strict=True)
    found = await _checked(settings, source, strict=True)
    if found.evidence:
        lines = evidence.explain(found.evidence, found.ignored)
        raise ReconcilerError(
            "\n".join(["the database shows what this model has not answered, so nothing changed.", *lines])
        )
    for subject, cause in found.skipped.items():
        say(f"Not examined: {printable(subject)}, because {cause}.")
    return replace(await _compiled(connection, addresses, source, strict=True), checked=True)


async def _checked(settings: Settings, source: str, *, strict: bool) -> check.Report:
    return await giving_way(settings.dsn, lambda db: check.check(db, settings, source, check.SECONDS, strict=strict))


async def _addresses(settings: Settings) -> dict[str, str]:
    async with open_stores(settings, Metrics(), StoredTrust(settings)) as opened:
        return stores.addresses_of(opened)


async def _compiled(connection: Connection, addresses: dict[str, str], source: str, *, strict: bool) -> CompiledModel:
    host = await host_for(connection, await resolve(connection, source, strict=strict, addresses=addresses))
    unfit = await connection.fetch(
        """SELECT CASE WHEN row_security_active(c.oid) AND NOT c.relispartition
                   THEN format('row security can hide rows of %s from this login: use one with BYPASSRLS', name)
               WHEN NOT pg_has_role(c.relowner, 'USAGE')
                   THEN format('this login does not own %s: connect as the owner of the tables', name) END
           FROM unnest($1::text[]) name JOIN pg_class c ON c.oid = to_regclass(name)""",
        [name for table in host.layouts for name in (table.sql, *table.descendants)],
    )
    if problems := [problem for (problem,) in unfit if problem]:
        raise ReconcilerError(f"{ascii(problems[0])[1:-1]}. Nothing changed.")
    return replace(host, edits=edits(await installed_rules(connection), host.model.rules), addresses=addresses)


async def review(connection: Connection, settings: Settings, say: Say, installed: HostSchema) -> None:
    assert isinstance(installed, CompiledModel)
    await model_operations.review_references(settings)
    await look_once(settings)
    status = await model_operations.status(connection)
    for lack in stores.lacks_to_tell(installed.model.rules, settings):
        rules = printable(", ".join(lack.use.rules))
        say(f"warning: {lack.detail} Under a daemon with these settings, {rules} would wait. {lack.fix}")
    if swapped := await stores.swapped(connection, installed.addresses):
        reason = Reason.STORE_SWAPPED
        say(f"warning: with these settings, the rules of {', '.join(swapped)} wait with {reason}. {reason.remedy}")
    if status.review_failure:
        say(f"The look for references failed (SQLSTATE {status.review_failure}). The daemon repeats it first.")
    for inherited, heading in (
        (True, "warning: this was so before the upgrade, and stops no rule. `migrate --model` will ask for an answer."),
        (False, "warning: these rules wait with needs_review until `migrate --model` installs an answer."),
    ):
        found = [Caution.of(each) for each in status.evidence if each["inherited"] == inherited]
        for line in (heading, *evidence.explain(found, installed.model.ignore)) if found else ():
            say(line)


async def lock_out_deletes(connection: Connection) -> None:
    tables = await connection.fetch((SQL / "model/checks/attached_tables.sql").read_text())
    # The first table stays locked while we wait for the others, so the limit is for all of them together.
    deadline = time.monotonic() + _LOCKING_SECONDS
    for (table,) in tables:
        milliseconds = max(int((deadline - time.monotonic()) * 1000), 1)
        await connection.execute(f"SET LOCAL lock_timeout = {milliseconds}; LOCK ONLY {table}")


async def refuse_unfinished(connection: Connection) -> None:
    # Each half has an index, since the application waits for the second of these counts.
    unfinished = await connection.fetchval(
        """SELECT count(*) FROM knowledge_lifecycle.cleanup_events e
           WHERE knowledge_lifecycle.is_queued(e) OR e.status IN ('leased', 'dead_lettered')"""
    )
    if await identities.can_read(connection, "captures"):
        unfinished += await connection.fetchval("SELECT events FROM knowledge_lifecycle.host_untaken()")
    if unfinished:
        raise ReconcilerError(
            f"unfinished or dead events: {unfinished}. Nothing else records what their rows owned. "
            "Let the daemon finish them; `reconciler status` says what they wait for."
        )


async def farewell(connection: Connection) -> list[str]:
    lines = [
        f"{meaning}: {count}"
        for table, meaning in (
            ("cleanup_holds", "Holds that are no longer enforced"),
            ("remembered WHERE key IS NOT NULL", "Rows that only a mention kept, which now stay for good"),
        )
        if (count := await connection.fetchval(f"SELECT count(*) FROM knowledge_lifecycle.{table}"))
    ]
    return [*lines, "The events and their history are gone. The application's rows and files stay."]
