"""Finds the row, and follows its chain until the answer no longer changes."""

from typing import NamedTuple

from reconciler.errors import ReconcilerError, UsageError
from reconciler.hosts.model import comparisons
from reconciler.hosts.model.explain.barriers import Barriers, read_barriers
from reconciler.hosts.model.explain.chain import Chain, Why
from reconciler.hosts.model.explain.nodes import Node, Row
from reconciler.hosts.model.explain.reader import MOST, Compared, Key, Reader
from reconciler.hosts.model.explain.scene import Scene
from reconciler.hosts.model.mistakes import printable, quoted
from reconciler.hosts.model.names import BadName, Tables
from reconciler.hosts.model.relations import read_relations
from reconciler.hosts.model.resolve import resolve
from reconciler.hosts.model.tables import Field
from reconciler.postgres.connection import Connection
from reconciler.postgres.long_reads import without_time_limits
from reconciler.schema.hosts import SQL
from reconciler.settings import Settings
from reconciler.stores.stores import open_stores
from reconciler.telemetry.metrics import Metrics

_PASSES = 20


class Explanation(NamedTuple):
    tree: Node
    # False if a limit or a store has left something out.
    complete: bool
    notes: list[str]


class _Trusting:
    """No absence is acted on here, and nothing may be written."""

    async def has(self, name: str) -> bool:
        return True

    async def add(self, name: str) -> None:
        pass


async def explain(connection: Connection, settings: Settings, source: str, table: str, key: str) -> Explanation:
    barriers = await read_barriers(connection)
    async with (
        connection.transaction(isolation="repeatable_read", readonly=True),
        open_stores(settings, Metrics(), _Trusting()) as stores,
    ):
        await connection.execute(without_time_limits(connection))
        # With row security off, a query fails where it would have left rows out.
        await connection.execute(
            "SET LOCAL row_security = off; SET LOCAL jit = off; SET LOCAL bytea_output = hex;"
            "SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL cursor_tuple_fraction = 1"
        )
        model, tables = await resolve(connection, source), Tables(await read_relations(connection))
        for relation in tables.usable:
            relation.deleted_when = next((each.deleted_when for each in model.tenants if each.sql == relation.sql), ())
        scene = Scene(model, Reader(connection, tables.usable), stores)
        root = await _live_row(scene.reader, tables, table, key)
        tree, refusals = await _settled(scene, barriers, await _foreign_keys(connection, tables), root)
    notes = [
        f"PostgreSQL refuses this delete while rows refer to it in {printable(each.label)}, unless the application "
        "removes those first."
        for each in refusals
    ]
    notes += (f"{place} waits for a review, because {reason}." for place, reason in model.refusals.items())
    return Explanation(tree, scene.reader.complete, [*notes, *filter(None, [barriers.note])])


async def _live_row(reader: Reader, tables: Tables, name: str, key: str) -> Row:
    try:
        relation = tables.table(name)
    except BadName as error:
        raise UsageError(f"--table: {error}") from None
    if not relation.key:
        raise UsageError(f"{quoted(relation.label)} has no primary key of a single column, so --key can name no row")
    field = Field(relation.key)
    compared = [Compared((field,), comparisons.of(relation.table, field))]
    if row := (await reader.keepers(relation.table, compared, [(key,)], ())).get((key,)):
        return row
    if await reader.find(relation.table, compared, [(key,)]):
        raise ReconcilerError("that row meets `deleted_when`, so it counts as deleted already: see `reconciler proof`")
    raise ReconcilerError(
        f"{quoted(relation.label)} has no row with that key. For a deleted one, see `reconciler proof`"
    )


async def _foreign_keys(connection: Connection, tables: Tables) -> list[Key]:
    known = {each.sql: each.table for each in tables.usable}
    rows = await connection.fetch((SQL / "model/catalog/referring_keys.sql").read_text())
    return [
        Key(known[source], known[target], *rest) for source, target, *rest in rows if {source, target} <= known.keys()
    ]


async def _settled(scene: Scene, barriers: Barriers, keys: list[Key], root: Row) -> tuple[Node, list[Key]]:
    """What kept a thing may go further down the chain, and a row that cannot go keeps all that is below it."""
    blocked: dict[Row, Why] = {}
    for _ in range(_PASSES):
        gone, scene.room = len(scene.gone), MOST
        chain = Chain(scene, barriers, keys, blocked)
        tree = await chain.follow(root)
        if len(scene.gone) > gone and any(node.fate == "stays" for node in tree.walk()):
            continue
        if not (more := chain.blocked()):
            break
        blocked |= more
        scene.gone = set()
    else:
        scene.reader.complete = False
    _show_each_once(tree)
    return tree, chain.refusals()


def _show_each_once(tree: Node) -> None:
    """A thing that one rule spares can go by another, or with what holds it."""
    first = {node.identity: node for node in sorted(tree.walk(), key=lambda node: node.fate != "removed")[::-1]}
    removed = {identity for identity, node in first.items() if identity is not None and node.fate == "removed"}
    for node in list(tree.walk())[::-1]:
        things = (each for each in node.children if (each.fate or each.children) and each.within not in removed)
        node.children = [each for each in things if each.identity is None or first[each.identity] is each]
