"""`migrate` for a database that has a model, or is given one."""

from dataclasses import replace
from functools import partial

from reconciler.errors import ReconcilerError
from reconciler.hosts.model import check, evidence, identities
from reconciler.hosts.model import operations as model_operations
from reconciler.hosts.model.edits import edits
from reconciler.hosts.model.evidence import Caution
from reconciler.hosts.model.install import ModelHost, host_for, stored_source
from reconciler.hosts.model.mistakes import printable
from reconciler.hosts.model.resolve import installed_rules, resolve
from reconciler.postgres.connection import Connection, connect
from reconciler.schema import catalog
from reconciler.schema import migrate as migrations
from reconciler.schema.ddl import Report
from reconciler.schema.hosts import MODEL, NODEASE, Host
from reconciler.settings import Settings


async def migrate(
    settings: Settings,
    report: Report,
    source: str | None,
    *,
    with_host_schema: bool = False,
    limit_seconds: float = 3600,
) -> None:
    """Installs the model in `source`. With none, it keeps the database's host, which in a new database is Nodease."""
    host = await migrations.migrate(
        settings.dsn,
        report,
        with_host_schema=with_host_schema,
        limit_seconds=limit_seconds,
        choose_host=partial(_choose_host, settings, report, source),
    )
    if isinstance(host, ModelHost):
        async with connect(settings.dsn, limit_seconds) as connection:
            await model_operations.review_references(connection, settings)
            _report_evidence(report, await model_operations.status(connection), host)


async def _choose_host(settings: Settings, report: Report, source: str | None, connection: Connection) -> Host:
    installed = await catalog.installed_host(connection)
    if source is not None:
        # A database has one host, and the caller says so.
        return MODEL if installed is NODEASE else await _new_model(connection, settings, report, source)
    if installed is not MODEL:
        return NODEASE
    source = await stored_source(connection)
    try:
        host = await _compiled(connection, source, strict=False)
    except ReconcilerError as error:
        raise ReconcilerError(
            f"the stored model no longer matches the database, and nothing changed. Pass a corrected one with --model."
            f"\n{error}"
        ) from None
    if await identities.can_read(connection, "model_evidence"):
        return host
    found = await check.check(connection, settings, source, check.SECONDS, strict=False)
    # The look for references that follows finds the rest, and knows their columns.
    return replace(host, inherited=[each for each in found.evidence if " -> " not in str(each.ignore)])


async def _new_model(connection: Connection, settings: Settings, report: Report, source: str) -> ModelHost:
    # A login that cannot install it should not wait for the samples.
    await _compiled(connection, source, strict=True)
    found = await check.check(connection, settings, source, check.SECONDS)
    if found.evidence:
        lines = evidence.explain(found.evidence, found.ignored)
        raise ReconcilerError(
            "\n".join(["the database shows what this model has not answered, so nothing changed.", *lines])
        )
    for subject, cause in found.skipped.items():
        report(f"Not examined: {printable(subject)}, because {cause}.")
    return replace(await _compiled(connection, source, strict=True), checked=True)


async def _compiled(connection: Connection, source: str, *, strict: bool) -> ModelHost:
    host = await host_for(connection, await resolve(connection, source, strict=strict))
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
    return replace(host, edits=edits(await installed_rules(connection), host.model.rules))


def _report_evidence(report: Report, status: model_operations.ModelStatus, host: ModelHost) -> None:
    if status.review_failure:
        report(f"The look for references failed (SQLSTATE {status.review_failure}). The daemon repeats it first.")
    for inherited, heading in (
        (True, "warning: this was so before the upgrade, and stops no rule. `migrate --model` will ask for an answer."),
        (False, "warning: these rules wait with needs_review until `migrate --model` installs an answer."),
    ):
        found = [Caution.of(each) for each in status.evidence if each["inherited"] == inherited]
        for line in (heading, *evidence.explain(found, host.model.ignore)) if found else ():
            report(line)
