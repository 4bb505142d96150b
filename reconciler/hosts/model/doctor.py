"""What only an installation with a model has: its scans, its evidence, its truncates and its locators."""

from collections.abc import Iterator

from reconciler.doctor.database import can_call
from reconciler.doctor.stores import examine_ages
from reconciler.finding import Finding
from reconciler.hosts.model import operations, vectors_doctor
from reconciler.hosts.model.evidence import Caution
from reconciler.hosts.model.mistakes import printable, quoted
from reconciler.hosts.model.operations import ModelStatus
from reconciler.hosts.model.stores import Use, lacks
from reconciler.journal.faults import NOT_WITH_A_MODEL
from reconciler.postgres.connection import Connection
from reconciler.reasons import Reason
from reconciler.schema.ddl import rolled_back
from reconciler.settings import Settings
from reconciler.stores.locators import Declared, Written
from reconciler.stores.stores import Stores


class ModelExamination:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._connection = connection
        self._settings = settings
        # None for a login that has no grant.
        self._status: ModelStatus | None = None

    async def application(self, postgres: int) -> list[Finding]:
        if await can_call(self._connection, "model_status()"):
            self._status = await operations.status(self._connection)
        return [Finding("database", "ok", f"PostgreSQL {postgres}, with a model.")]

    async def tables(self) -> tuple[list[str], list[str]]:
        tables = self._status.tables if self._status else []
        return tables, tables

    def faults(self, faults: list[str]) -> list[Finding]:
        if not faults:
            return [Finding("model", "ok", "It matches the database.")]
        fix = (
            "Run `reconciler migrate`, with --model and a corrected file if a table or column has changed. "
            "For row security, give the owner BYPASSRLS. Cleanup then resumes by itself."
        )
        return [Finding("model", "problem", f"Nothing is removed. {' '.join(faults)}", fix)]

    async def own_work(self) -> list[Finding]:
        findings = list(_stalls(self._status)) if self._status else []
        if self._settings.journal:
            findings.append(Finding("journal", "problem", f"T{NOT_WITH_A_MODEL[1:]}.", "Remove the setting."))
        return findings

    async def sample(self, size: int) -> list[Written] | None:
        return await draw(self._connection, size) if self._status else None

    async def stores(self, stores: Stores, sample_size: int) -> list[Finding]:
        if not self._status:
            return []
        used = [Use(**use) for use in self._status.stores]
        lacking = [
            Finding(
                "stores",
                # The sample of locators shows whether rows need a usual store.
                "warning" if stores and each.is_usual else "problem",
                f"{each.detail} These rules wait: {', '.join(each.use.rules)}.",
                each.fix,
            )
            for each in lacks(used, self._settings)
        ]
        has_vectors = any(use.kind == "vectors" for use in used)
        findings = await vectors_doctor.examine(self._settings, stores, sample_size) if has_vectors else []
        return lacking + findings + (await examine_ages(stores) if self._status.min_age_seconds else [])


def _stalls(status: ModelStatus) -> Iterator[Finding]:
    if status.scan_failure:
        detail = (
            f"The last scan for mentions failed with SQLSTATE {status.scan_failure}, so the rows it decides on stay."
        )
        fix = (
            "Look the code up in PostgreSQL's list of errors: 55P03 is a lock on a table under `unless_mentioned`. "
            "The daemon tries again by itself."
        )
        yield Finding("mentions", "problem", detail, fix)
    yield from _evidence(status)
    if status.truncated_tables:
        detail = f"Cleanup after a TRUNCATE waits for approval: {', '.join(status.truncated_tables)}."
        yield Finding("truncates", "warning", detail, Reason.AWAITING_APPROVAL.remedy)


def _evidence(status: ModelStatus) -> Iterator[Finding]:
    if status.review_failure:
        detail = f"The last look for references failed with SQLSTATE {status.review_failure}."
        fix = "55P03 is a lock on one of the application's tables. The daemon tries again, and rules wait if they must."
        yield Finding("evidence", "problem", detail, fix)
    if status.unread_tables:
        detail = f"The look for references cannot read {printable(', '.join(status.unread_tables))}."
        yield Finding("evidence", "warning", detail, "Let the owner of the model's tables read all of their rows.")
    pieces: dict[tuple[bool, str], list[Caution]] = {}
    for each in status.evidence:
        pieces.setdefault((each["inherited"], each["entry"]), []).append(Caution.of(each))
    for (inherited, _), cautions in pieces.items():
        first, rules = cautions[0], ", ".join(dict.fromkeys(each.rule for each in cautions))
        effect = "This was so before the upgrade, and does not stop" if inherited else f"{Reason.NEEDS_REVIEW} stops"
        steps = (
            [first.answer, *first.lines, f"Or accept it with ignore = [{quoted(first.ignore)}]."]
            if first.ignore
            else []
        )
        fix = "\n".join([*(steps or ["Correct the rule."]), "Then run `reconciler migrate --model FILE`."])
        detail = " ".join(filter(None, (first.detail, first.at_stake, f"{effect} {rules}.")))
        yield Finding("evidence", "warning" if inherited else "problem", detail, fix)


async def draw(connection: Connection, size: int) -> list[Written] | None:
    """An equal share for each `files` rule whose objects must exist. None if the rows cannot be read."""
    if not await connection.fetchval("SELECT has_table_privilege('knowledge_lifecycle.model_rules', 'SELECT')"):
        return None
    async with rolled_back(connection):
        await connection.execute("SET LOCAL search_path = pg_catalog, knowledge_lifecycle")
        if await connection.fetchval("SELECT list_faults() <> '{}'"):
            return None
        rows = await connection.fetch("SELECT locator, store, is_prefix FROM host_sample($1, NULL)", size)
    return [Declared(*row) for row in rows]
