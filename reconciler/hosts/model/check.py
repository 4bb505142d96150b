"""What a model would do to this database, judged from samples and without changing anything."""

from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.errors import ReconcilerError
from reconciler.hosts.model import identities, install, stores
from reconciler.hosts.model.evidence import Caution
from reconciler.hosts.model.mistakes import printable, quoted, suggestion
from reconciler.hosts.model.objects import open_objects
from reconciler.hosts.model.operations import bases_of
from reconciler.hosts.model.references import References
from reconciler.hosts.model.resolve import resolve
from reconciler.hosts.model.review import find_references, plan_for
from reconciler.hosts.model.rules import Model
from reconciler.hosts.model.rules.rule import Look, Reach
from reconciler.hosts.model.sampling import Sampler, sampling
from reconciler.postgres.connection import Connection
from reconciler.schema.replication import publications_of_all_tables
from reconciler.settings import Settings

SECONDS = 120


class NeededIndex(NamedTuple):
    name: str
    table: str
    purpose: str
    exists: bool


@dataclass
class Report:
    rules: list[Reach] = field(default_factory=list)
    indexes: list[NeededIndex] = field(default_factory=list)
    warnings: list[Caution] = field(default_factory=list)
    # What was not examined, with the cause.
    skipped: dict[str, str] = field(default_factory=dict)
    # The model's entries of `ignore`.
    ignored: tuple[str, ...] = ()
    # In seconds, for the tables that have a grace period of their own.
    graces: dict[str, float] = field(default_factory=dict)

    @property
    def evidence(self) -> list[Caution]:
        return [each for each in self.warnings if each.ignore]


async def check(
    connection: Connection, settings: Settings, source: str, seconds: float, *, strict: bool = True
) -> Report:
    async with sampling(connection, seconds) as sampler, open_objects(settings, sampler) as objects:
        model = await resolve(connection, source, strict=strict, addresses=stores.addresses_of(objects.stores))
        await _require_every_row(connection, model)
        for table in model.tenants:
            sampler.relation(table).deleted_when = table.deleted_when
        report = Report(indexes=await _indexes(connection, model), skipped=sampler.skipped, ignored=model.ignore)
        report.graces = {table.label: grace for table, grace in model.graces.items()}
        cautions = await _publications(connection)
        for rule in model.rules:
            reach, found = await rule.trial(model, sampler, objects)
            report.rules.append(reach)
            cautions += found
        cautions = _with_lacking_stores(cautions, model, settings)
        plan = plan_for(Look(model, installed=False, pending=await _pending(connection)))
        references = [Caution.of(each) for each in await find_references(sampler, plan, bases_of(settings))]
        known = {(each.rule, each.column) for each in references}
        guesses = {(each.rule, each.column): each for each in reversed(await References(model, sampler).suspected())}
        cautions += [*references, *(each for place, each in guesses.items() if place not in known)]
        cautions += _stray_entries(model, sampler)
    order = {rule.place: number for number, rule in enumerate(model.rules)}
    report.warnings = [each for each in cautions if each.ignore not in model.ignore]
    report.warnings.sort(key=lambda warning: order.get(warning.rule, len(order)))
    return report


def _with_lacking_stores(cautions: list[Caution], model: Model, settings: Settings) -> list[Caution]:
    """A rule's trial may have told of it too, but not what to set."""
    told = {
        (rule, lack.reason.value): f"{lack.detail} The rule would wait. {lack.fix}"
        for lack in stores.lacks_to_tell(model.rules, settings)
        for rule in lack.use.rules
    }
    others = [each for each in cautions if (each.rule, each.kind) not in told]
    return [*(Caution(rule, kind, None, detail) for (rule, kind), detail in told.items()), *others]


async def _pending(connection: Connection) -> str | None:
    """`migrate` checks a model before it brings the schema up to date."""
    if await identities.can_read(connection, "captures") and await connection.fetchval(
        "SELECT has_function_privilege(to_regproc('knowledge_lifecycle.pending_items'), 'EXECUTE')"
    ):
        return "pending_items()"
    return "captured_items" if await identities.can_read(connection, "captured_items") else None


async def _publications(connection: Connection) -> list[Caution]:
    return [
        Caution(
            "the whole model",
            "publication",
            None,
            f"The publication {quoted(name)} is for all tables, so it takes in reconciler's own.",
            f"publication: {name}",
            "Replication stops at the first of those that a subscriber lacks, and they hold deleted rows' values.",
            "Replace it with a publication that names the application's tables or, from PostgreSQL 15 on, its schemas.",
        )
        for name in await publications_of_all_tables(connection)
    ]


def _stray_entries(model: Model, sampler: Sampler) -> list[Caution]:
    """They are no mistake, because a column can be ignored before it is added."""
    columns = {f"{each.label}.{column}" for each in sampler.tables.usable for column in each.columns}
    labels = {each.label for each in sampler.tables.usable}
    cautions = []
    for entry in model.ignore:
        column, arrow, table = entry.partition(" -> ")
        typed, known = (column, columns) if column not in columns else (table, labels)
        if arrow and ": " not in column and typed not in known:
            detail = f"The entry {quoted(entry)} has no effect, since there is no {quoted(typed)}"
            cautions.append(Caution("ignore", "unknown_entry", None, detail + (suggestion(typed, known) or ".")))
    return cautions


async def _require_every_row(connection: Connection, model: Model) -> None:
    tables = set(model.tenants)
    for rule in model.rules:
        tables |= {column.table for column in rule.columns()}
    hidden = await connection.fetch(
        """SELECT name FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
               format('%I.%I', n.nspname, c.relname) name
           WHERE name = ANY ($1) AND row_security_active(c.oid) ORDER BY 1""",
        [table.sql for table in tables],
    )
    if hidden:
        raise ReconcilerError(
            f"row security may hide rows of {printable(', '.join(name for (name,) in hidden))} from this login, "
            "and what they own would pass for unused: use a login with BYPASSRLS"
        )


async def _indexes(connection: Connection, model: Model) -> list[NeededIndex]:
    needed = (await install.host_for(connection, model)).model_indexes
    built = await connection.fetchval(
        """SELECT ARRAY(SELECT relname::text FROM pg_index JOIN pg_class c ON c.oid = indexrelid
                        WHERE indisvalid AND relname = ANY ($1))""",
        [index.name for index in needed],
    )
    return [NeededIndex(index.name, index.table, index.purpose, index.name in built) for index in needed]
