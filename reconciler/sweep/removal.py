"""`sweep --delete`. It removes nothing itself: it writes events, so every check and barrier of the daemon applies.

A list only chooses among what a new census finds, so no line can lead to anything else.
"""

import json
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from reconciler.errors import ReconcilerError
from reconciler.hosts.model.rules import FilesRule, Rule
from reconciler.postgres.connection import Connection, connect
from reconciler.postgres.long_reads import without_time_limits
from reconciler.setting_names import SHORT
from reconciler.settings import Settings
from reconciler.sweep.census import Census, open_census
from reconciler.sweep.inventory import Advance
from reconciler.sweep.orphans import Orphan, OrphanObject, OrphanRows, read_list
from reconciler.sweep.snapshot import require_same_model

_ITEMS_PER_EVENT = 10_000


class Queued(NamedTuple):
    """`entries` were in the list, and `kept` of them are no orphans now. The rest are counted by their kind."""

    entries: int
    kept: int
    objects: int
    row_entries: int
    vector_entries: int
    events: int


class _Item(NamedTuple):
    tenant: str
    rendered: list[str]
    rows: int


async def queue_list(settings: Settings, file: Path, age: float, advance: Advance, *, none_borrowed: bool) -> Queued:
    async with open_census(settings, age) as census:
        if not (host := census.host):
            raise ReconcilerError(
                "--delete does not apply to Nodease, which keeps uploads that are not documents yet under the same "
                "prefix. Those look like orphans, so the sweep only reports. Nothing was removed."
            )
        db, rules = census.inventory.db, census.rules | census.vectors.rules
        db.executemany(
            "INSERT OR REPLACE INTO listed VALUES (?, ?)",
            ((each.identity, _size(each)) for each in read_list(file, census.parser, rules)),
        )
        (entries,) = db.execute("SELECT count(*) FROM listed").fetchone()
        async with connect(settings.dsn) as connection:
            await _require_no_barrier(connection)
        await census.run(advance)
        _require_right_stores(census)
        _require_right_vectors(census)

        async with connect(settings.dsn, None) as connection, connection.transaction(isolation="read_committed"):
            await connection.execute(without_time_limits(connection))
            await connection.execute("SET LOCAL search_path = pg_catalog, knowledge_lifecycle, pg_temp")
            await require_same_model(connection, host)
            chosen, events = Counter[str](), 0
            for rule, rule_id, items in _chosen(census):
                while some := list(islice(items, _ITEMS_PER_EVENT)):
                    events += await _write_events(connection, rule, rule_id, some)
                    chosen[rule.kind] += len(some)
                    advance("Queueing", len(some))
            if chosen["files"] and census.borrowers and not none_borrowed:
                raise ReconcilerError(f"{borrowed_advice(census)} Nothing was removed.")
            await _require_no_barrier(connection)
            queued = Queued(
                entries, entries - chosen.total(), chosen["files"], chosen["rows"], chosen["vectors"], events
            )
            await connection.execute(
                "INSERT INTO cleanup_history (action, details) VALUES ('sweep.delete', $1::text::jsonb)",
                json.dumps(queued._asdict() | {"older_than_seconds": age}),
            )
        return queued


def borrowed_advice(census: Census) -> str:
    return (
        f"{ascii(census.borrowers[0])[1:-1]} can name objects that it does not own, and those look like orphans once "
        "their rows are gone. Take any borrowed object out of the list, and add --none-borrowed to --delete."
    )


def _size(orphan: Orphan) -> int:
    """No larger than SQLite's integers, whatever the list says."""
    if isinstance(orphan, OrphanObject):
        return 1
    return max(min(orphan.rows if isinstance(orphan, OrphanRows) else orphan.records, 2**62), 0)


def _chosen(census: Census) -> Iterator[tuple[Rule, str, Iterator[_Item]]]:
    """The orphans that are in the list too, under the rule that will carry them out."""
    assert census.host

    def is_listed(orphan: Orphan) -> bool:
        """More rows or records than the reader saw mean that something still writes under that value."""
        query = "SELECT 1 FROM listed WHERE identity = ? AND rows >= ?"
        return bool(census.inventory.db.execute(query, (orphan.identity, _size(orphan))).fetchone())

    # An orphan's locator names its own store, so any `files` rule reads it alike.
    if files := next(iter(census.host.model.of(FilesRule)), None):
        # The second value tells an object from a prefix, also once the rule has been edited.
        objects = (_Item("", [each.locator, "listed"], 1) for each in census.orphan_objects() if is_listed(each))
        yield files, files.id, objects
    for rule in census.rules.values():
        groups = (each for each in census.ownerless(rule) if is_listed(each.orphan))
        yield rule, rule.sweep_id, (_Item(each.tenant, each.rendered, each.orphan.rows) for each in groups)
    for vectors in census.vectors.rules.values():
        found = filter(is_listed, census.vectors.orphans(vectors))
        yield vectors, vectors.sweep_id, (_Item("", each.rendered(vectors), 1) for each in found)


async def _write_events(connection: Connection, rule: Rule, rule_id: str, items: Iterable[_Item]) -> int:
    """One for each tenant. COPY keeps the values out of the server's log, where parameters can appear."""
    by_tenant: defaultdict[str, list[_Item]] = defaultdict(list)
    for item in items:
        by_tenant[item.tenant].append(item)
    events = [(uuid.uuid4(), tenant, some) for tenant, some in by_tenant.items()]
    await connection.copy_records_to_table(
        "captured_items",
        columns=["event", "number", "rule", "rendered"],
        records=[(id, n, rule_id, item.rendered) for id, _, some in events for n, item in enumerate(some, 1)],
    )
    table = rule.affected
    await connection.copy_records_to_table(
        "cleanup_events",
        columns=["id", "organization_id", "source", "rows", "items", "cause"],
        records=[
            (id, tenant, table.sql, sum(item.rows for item in some), len(some), "sweep") for id, tenant, some in events
        ],
    )
    await connection.execute("SELECT host_refresh($1)", [id for id, _, _ in events])
    return len(events)


async def _require_no_barrier(connection: Connection) -> None:
    """That of any tenant counts, since nothing says whose an orphan was."""
    if obstacle := await connection.fetchval(
        """SELECT CASE
            WHEN EXISTS (SELECT FROM knowledge_lifecycle.cleanup_holds)
                THEN 'a hold is in place, and an orphan may fall under it: see `reconciler hold list`'
            WHEN EXISTS (SELECT FROM knowledge_lifecycle.cleanup_pauses)
                THEN 'cleanup is paused: see `reconciler status`'
            WHEN EXISTS (SELECT FROM knowledge_lifecycle.cleanup_events WHERE needs_approval)
                OR EXISTS (SELECT FROM knowledge_lifecycle.captures WHERE cause = 'truncate')
                THEN 'a TRUNCATE awaits approval, and its rows may come back: see `reconciler status`'
            WHEN EXISTS (SELECT FROM knowledge_lifecycle.model_evidence WHERE NOT inherited)
                THEN 'the database shows a reference that the model lacks: see `reconciler doctor`' END"""
    ):
        raise ReconcilerError(f"{obstacle}. Nothing was removed.")


def _require_right_vectors(census: Census) -> None:
    for place in census.vectors.blind_rules():
        raise ReconcilerError(
            f"{ascii(place)[1:-1]} finds the vectors of none of its rows, so they could pass for orphans. Check its "
            "templates and its store, or give it `optional = true` if its vectors need not exist. Nothing was removed."
        )


def _require_right_stores(census: Census) -> None:
    if census.unplaced:
        (label, reason), count = census.unplaced.most_common(1)[0]
        raise ReconcilerError(
            f"{count:,} locators of {ascii(label)[1:-1]} cannot be placed in a store ({reason}), so their objects "
            "could pass for orphans. Check the mount path, the bucket and the prefix. Nothing was removed."
        )
    assert census.host
    used = {*SHORT, *(rule.store for rule in census.host.model.of(FilesRule)), *(store for _, store in census.found)}
    if unused := [name for name in census.stores if census.listed[name] and name not in used]:
        raise ReconcilerError(
            f"no rule and no row names the store {unused[0]}, so all that it holds would pass for orphans. "
            "Sweep without its setting. Nothing was removed."
        )
    optional = {rule.place for rule in census.host.model.rules if rule.optional}
    for label, store in census.missing:
        if label in optional:
            continue
        if not any(census.found[label, each] for each in census.stores):
            raise ReconcilerError(
                f"{ascii(label)[1:-1]} finds none of the objects that its rows name, so they could pass for orphans. "
                "Check its template and the settings, or give it `optional = true` if its objects need not exist. "
                "Nothing was removed."
            )
        if all(each != store for _, each in census.found):
            raise ReconcilerError(
                f"{census.stores[store].listing.title} has none of the objects that rows name there, so it may be "
                "the wrong one. Check the settings. Nothing was removed."
            )
