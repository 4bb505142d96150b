"""The preflight: looks at the database and the stores, and changes nothing."""

from reconciler.database import catalog
from reconciler.database.connection import DatabaseError, connect
from reconciler.database.trust import StoredTrust
from reconciler.doctor import database, locators, stores
from reconciler.doctor.finding import Finding
from reconciler.settings import Settings
from reconciler.storage.locators import LocatorParser
from reconciler.storage.stores import open_stores
from reconciler.telemetry.metrics import Metrics


async def examine(settings: Settings, sample_size: int) -> list[Finding]:
    findings: list[Finding] = []
    sample = None
    try:
        async with (
            connect(settings.dsn, settings.database_timeout_seconds, primary=False) as connection,
            connection.transaction(isolation="read_committed", readonly=True),
        ):
            # One by one, so that what was found before a failure is still shown.
            async for finding in database.examine(connection):
                findings.append(finding)
            if await catalog.hidden_by_row_security(connection, ["documents"]):
                detail = "Row security may hide documents from this login, so no locators are sampled."
                findings.append(Finding("row_security", "warning", detail, "To sample, use a login with BYPASSRLS."))
            else:
                await connection.execute("SET LOCAL row_security = off")
                sample = await locators.draw(connection, sample_size)
    except DatabaseError as error:
        findings.append(Finding("database", "problem", "It cannot be examined.", f"{error}."))

    async with open_stores(settings, Metrics(), StoredTrust(settings)) as opened:
        findings += [finding async for finding in stores.examine(opened)]
        findings += [finding async for finding in locators.examine(sample, LocatorParser.of(settings), opened)]
    return findings
