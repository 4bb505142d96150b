"""Closes the gaps in capture of which a sweep has shown that they left nothing, or that a person accepts."""

from datetime import timedelta
from enum import StrEnum
from typing import Any, NamedTuple
from uuid import UUID

from reconciler.hosts.model import gaps
from reconciler.hosts.model.gaps import Gap
from reconciler.hosts.model.rules import FilesRule, RowsRule, VectorsRule
from reconciler.postgres.connection import connect
from reconciler.settings import Settings
from reconciler.sweep.census import Census

# A sweep leaves out what is queued, and these events have no tenant whose proof would wait for them.
_STILL_QUEUED = """SELECT EXISTS (
    SELECT FROM knowledge_lifecycle.cleanup_events e
    WHERE (knowledge_lifecycle.is_queued(e) OR e.status IN ('leased', 'dead_lettered'))
        AND (e.cause = 'sweep' OR e.cause = 'chain' AND e.organization_id = ''))"""


class StaysOpen(StrEnum):
    NOT_COVERED = "not_covered"
    TOO_RECENT = "too_recent"
    FINDINGS = "findings"
    STILL_QUEUED = "still_queued"


class OpenGap(NamedTuple):
    """As it was before the sweep listed anything."""

    gap: Gap
    rows: list[UUID]
    age: timedelta


async def before_sweep(settings: Settings) -> list[OpenGap]:
    async with connect(settings.dsn) as connection, connection.transaction(isolation="read_committed"):
        await gaps.note(connection)
        rows = await connection.fetch(
            """SELECT source, kind, array_agg(id), clock_timestamp() - max(last_at)
               FROM knowledge_lifecycle.capture_gaps WHERE accepted_at IS NULL GROUP BY source, kind"""
        )
        recorded = {(source, kind): facts for source, kind, *facts in rows}
        found = await gaps.still_open(connection)
    return [OpenGap(gap, *facts) for gap in found if (facts := recorded.get((gap.source, gap.kind)))]


async def settle(
    settings: Settings, census: Census, found: list[OpenGap], *, clean: bool, accept: bool
) -> list[dict[str, Any]]:
    """`clean` says that the census, whose orphans have been counted, found none. Returns what became of each gap."""
    if not found:
        return []
    results = []
    async with connect(settings.dsn) as connection, connection.transaction(isolation="read_committed"):
        queued = await connection.fetchval(_STILL_QUEUED)
        for each in found:
            reason = _obstacle(census, each, clean) or (StaysOpen.STILL_QUEUED if queued else None)
            state = "open"
            if accept or not reason:
                query = "SELECT knowledge_lifecycle.close_gap($1, $2, $3)"
                if await connection.fetchval(query, each.rows, each.gap.last_at, bool(reason)):
                    state = "accepted" if reason else "closed"
                else:
                    reason = StaysOpen.TOO_RECENT
            results.append(each.gap.data() | {"state": state, "reason": reason})
    return results


def _obstacle(census: Census, found: OpenGap, clean: bool) -> StaysOpen | None:
    assert census.host
    model = census.host.model
    rules = [rule for rule in model.rules if rule.table.identity == found.gap.source]
    rows = [rule.place for rule in model.of(RowsRule) if rule in rules]
    stores = {rule.store for rule in model.of(FilesRule) if rule in rules and rule.store}
    unswept = [rule for rule in rules if isinstance(rule, RowsRule | VectorsRule) and not rule.sweep]
    if not rules or unswept or stores - set(census.stores):
        return StaysOpen.NOT_COVERED
    # After a restore or a `chown`, every leak looks newer than the gap.
    if found.age.total_seconds() < census.age or (census.too_young and census.all_too_young()):
        return StaysOpen.TOO_RECENT
    optional = {rule.place for rule in model.rules if rule.optional}
    doubtful = census.spared or census.unplaced or any(rule not in optional for rule, _ in census.missing)
    if census.vectors.spared() or census.vectors.blind_rules():
        return StaysOpen.FINDINGS
    if not clean or doubtful or any(map(census.has_ownerless, rows)):
        return StaysOpen.FINDINGS
    return None
