"""The preflight: looks at the database and the stores, and changes nothing."""

from collections.abc import Sequence

from reconciler.doctor import database, journal, locators, model, owners, stores
from reconciler.doctor.finding import Finding
from reconciler.engine.trust import StoredTrust
from reconciler.postgres.connection import DatabaseError, connect
from reconciler.schema import catalog
from reconciler.schema.hosts import MODEL
from reconciler.settings import Settings
from reconciler.stores.locators import LocatorParser, Written
from reconciler.stores.stores import open_stores
from reconciler.telemetry.metrics import Metrics


async def examine(settings: Settings, sample_size: int) -> list[Finding]:
    findings: list[Finding] = []
    sample: Sequence[Written] | None = None
    host = status = None
    try:
        async with (
            connect(settings.dsn, settings.database_timeout_seconds, primary=False) as connection,
            connection.transaction(isolation="read_committed", readonly=True),
        ):
            host = await catalog.installed_host(connection)
            if host is MODEL:
                status = await database.model_status(connection)
            elif not await catalog.missing_host_tables(connection):
                settings.require_prefix()
            # One by one, so that what was found before a failure is still shown.
            async for finding in database.examine(connection, host, status):
                findings.append(finding)
            findings += await journal.examine(connection, settings)
            findings += await owners.examine(connection, settings)
            if host is MODEL:
                if status:
                    findings += model.examine(status)
                    sample = await model.draw(connection, sample_size)
            elif await catalog.hidden_by_row_security(connection, ["documents"]):
                detail = "Row security may hide documents from this login, so no locators are sampled."
                findings.append(Finding("row_security", "warning", detail, "To sample, use a login with BYPASSRLS."))
            else:
                await connection.execute("SET LOCAL row_security = off")
                sample = await locators.draw(connection, sample_size)
    except DatabaseError as error:
        findings.append(Finding("database", "problem", "It cannot be examined.", f"{error}."))

    async with open_stores(settings, Metrics(), StoredTrust(settings)) as opened:
        findings += [finding async for finding in stores.examine(opened)]
        holders = "application's rows" if host is MODEL else "documents"
        findings += [finding async for finding in locators.examine(sample, LocatorParser.of(settings), opened, holders)]
        if status:
            findings += await model.min_age(status, opened)
    return findings
