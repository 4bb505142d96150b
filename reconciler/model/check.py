"""What a model would do to this database, judged from samples and without changing anything."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from reconciler.database.connection import Connection
from reconciler.errors import ReconcilerError
from reconciler.model import install
from reconciler.model.mistakes import printable, quoted
from reconciler.model.objects import NO_STORE, Objects, is_relative, open_objects
from reconciler.model.references import Caution, References
from reconciler.model.relations import Relation
from reconciler.model.resolve import resolve
from reconciler.model.rules import FilesRule, Model, RowsRule, fields
from reconciler.model.sampling import ROWS, Sampler, sampling
from reconciler.reasons import Reason
from reconciler.settings import Settings

# So many rows with one locator suggest a default picture or a placeholder.
MANY_ROWS = 5
# Locators are short, and the more of them are known, the likelier it is that another column's sample meets one.
_LOCATORS = 20_000


class Reach(NamedTuple):
    """How many of a rule's sampled rows lead to something real. None stands for a count that could not be made."""

    rule: str
    kind: Literal["files", "rows"]
    sampled: int | None
    found: int | None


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


async def check(connection: Connection, settings: Settings, source: str, seconds: float) -> Report:
    async with sampling(connection, seconds) as sampler, open_objects(settings, sampler) as objects:
        model = await resolve(connection, source)
        await _require_every_row(connection, model)
        report = Report(indexes=await _indexes(connection, model), skipped=sampler.skipped)
        relations = {each.sql: each for each in sampler.tables.usable}
        object_names = {}
        for rule in model.rules:
            owner = relations[rule.table.sql]
            if isinstance(rule, FilesRule):
                object_names[rule] = await _try_files(report, sampler, objects, rule, owner)
            else:
                await _try_rows(report, sampler, rule, owner, relations[rule.target.sql])
        report.warnings += await References(model, sampler, object_names).missed()
    order = {rule.place: number for number, rule in enumerate(model.rules)}
    report.warnings.sort(key=lambda warning: order[warning.rule])
    return report


async def _require_every_row(connection: Connection, model: Model) -> None:
    tables = set(model.tenants)
    for rule in model.rules:
        if isinstance(rule, RowsRule):
            tables |= {rule.target, *(column.table for column in rule.unless + rule.unless_mentioned)}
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


async def _try_files(report: Report, sampler: Sampler, objects: Objects, rule: FilesRule, owner: Relation) -> set[str]:
    """Returns the names under which another column could refer to the rule's objects."""
    rows = await sampler.rendered(owner, [rule.at], _LOCATORS)
    locators = [locator for (locator,) in rows or ()]
    placed = {locator: objects.place(locator, rule.store) for locator in locators}
    real = {locator: each for locator, each in placed.items() if each and not isinstance(each, Reason)}
    sample = locators[:ROWS]

    existing = None
    if not objects.stores:
        sampler.skipped |= NO_STORE
    elif rows is not None:
        existing = await objects.existing(real[locator] for locator in sample if locator in real)
    found = None if existing is None else sum(real.get(locator) in existing for locator in sample)
    report.rules.append(Reach(rule.place, "files", None if rows is None else len(sample), found))

    def warn(kind: str, detail: str) -> None:
        report.warnings.append(Caution(rule.place, kind, f"{owner.label}.{fields(rule.at)[-1].column}", detail))

    storeless = [locator for locator in sample if not rule.store and is_relative(locator)]
    if storeless:
        warn(
            "relative_locators",
            f"{len(storeless)} of {len(sample)} sampled locators are relative, so their objects cannot be removed. "
            'Add store = "local" or store = "s3".',
        )
    obstacles = Counter(placed[locator] for locator in sample if objects.stores and locator not in storeless)
    for reason, count in obstacles.items():
        if isinstance(reason, Reason):
            warn(
                reason, f"{count} of {len(sample)} sampled locators cannot be followed ({reason}): check the settings."
            )
    if found == 0 and any(locator in real for locator in sample):
        warn("nothing_found", "No sampled locator names an object. Check the template, its store and the settings.")

    owned = Counter(locator for locator in locators if locator not in rule.keep)
    if (most := max(owned.values(), default=0)) >= MANY_ROWS:
        warn(
            "shared_locator",
            f"{most} sampled rows of {quoted(owner.label)} share one locator, whose object goes with the last of them. "
            "If it is a default or a placeholder, add it to `keep`.",
        )
    return {*owned, *(real[locator].path for locator in owned if locator in real)}


async def _try_rows(report: Report, sampler: Sampler, rule: RowsRule, owner: Relation, target: Relation) -> None:
    compared, templates = zip(*rule.where, strict=True)
    rows = await sampler.rendered(owner, templates)
    existing = None if rows is None else await sampler.existing(target, compared, rows)
    found = None if rows is None or existing is None else sum(row in existing for row in rows)
    report.rules.append(Reach(rule.place, "rows", None if rows is None else len(rows), found))
    if rows and found == 0:
        detail = f"No sampled row leads to a row of {quoted(target.label)}. Check the columns and keys in `where`."
        report.warnings.append(Caution(rule.place, "nothing_found", None, detail))
    if rule.unless_mentioned and rule.key and target.columns[rule.key].kind == "integer":
        label = f"{target.label}.{rule.key}"
        detail = (
            f"{quoted(label)} is an integer, which is a poor fit for `unless_mentioned`: "
            "any equal number in the text keeps the row."
        )
        report.warnings.append(Caution(rule.place, "integer_mentions", label, detail))
