"""The preflight: looks at the database and the stores, and changes nothing."""

from collections.abc import Sequence

from reconciler.doctor import database, locators, owners, stores
from reconciler.engine.trust import StoredTrust
from reconciler.finding import Finding
from reconciler.hosts import registry
from reconciler.postgres.connection import DatabaseError, connect
from reconciler.schema import hollow
from reconciler.settings import Settings
from reconciler.stores.locators import Written
from reconciler.stores.stores import open_stores
from reconciler.telemetry.metrics import Metrics


async def examine(settings: Settings, sample_size: int) -> list[Finding]:
    findings: list[Finding] = []
    sample: Sequence[Written] | None = None
    host = own = None
    try:
        async with (
            connect(settings.dsn, settings.database_timeout_seconds, primary=False) as connection,
            connection.transaction(isolation="read_committed", readonly=True),
        ):
            await hollow.refuse(connection)
            if host := await registry.recognize(connection):
                registry.require_event_types(host, settings)
                own = host.examination(connection, settings)
                # One by one, so that what was found before a failure is still shown.
                async for finding in database.examine(connection, host, own):
                    findings.append(finding)
                findings += await own.own_work()
                findings += await owners.examine(connection, settings)
                sample = await own.sample(sample_size)
            else:
                fix = "Check RECONCILER_DATABASE_URL, and run `reconciler migrate --model FILE`."
                findings.append(Finding("database", "problem", "reconciler is not installed here.", fix))
    except DatabaseError as error:
        findings.append(Finding("database", "problem", "It cannot be examined.", f"{error}."))

    async with open_stores(settings, Metrics(), StoredTrust(settings)) as opened:
        findings += [finding async for finding in stores.examine(opened)]
        holders = host.terms.unit if host else "rows"
        findings += [finding async for finding in locators.examine(sample, opened, holders)]
        if own:
            findings += await own.stores(opened, sample_size)
    return findings
