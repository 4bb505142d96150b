"""A model's part in `verify`."""

from typing import Literal

from reconciler.engine import operations
from reconciler.hosts.model import gaps
from reconciler.hosts.protocol import Check
from reconciler.postgres.connection import Connection
from reconciler.schema import catalog, drift
from reconciler.settings import Settings

QUERIES = {
    "items_without_event": "captured items that no event will clean up",
    "succeeded_with_items": "succeeded events whose captured items remain",
}
TABLES: list[str] = []


async def broken(connection: Connection, kind: Literal["index", "trigger"]) -> list[str]:
    """Each with its table, unless that is gone: a partition may be dropped, and list_faults() names any other table."""
    keys = await drift.broken(connection, kind, [])
    present = await connection.fetchval(
        """SELECT ARRAY(
               SELECT name FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
                   format('%I.%I', n.nspname, c.relname) name
               WHERE name = ANY ($1))""",
        [key.relation for key in keys],
    )
    return [f"{key.name} on {key.relation}" for key in keys if key.relation in present]


async def check_schema(connection: Connection) -> list[Check]:
    faults = await operations.faults(connection)
    found = (
        ("model_mismatches", "ways in which the database no longer matches the model", faults),
        ("broken_triggers", "triggers that are missing, disabled or altered", await broken(connection, "trigger")),
        ("broken_indexes", "indexes that are missing, invalid or altered", await broken(connection, "index")),
        ("broken_functions", "functions that are missing or altered", await catalog.broken_routines(connection)),
    )
    checks = [Check(name, len(causes), meaning, causes) for name, meaning, causes in found]
    return checks + await _check_gaps(connection)


async def _check_gaps(connection: Connection) -> list[Check]:
    """Dropping old partitions is routine, so it only warns."""
    found = await gaps.still_open(connection)
    dropped = [str(gap) for gap in found if gap.kind == gaps.PARTITION_DROPPED]
    others = [str(gap) for gap in found if gap.kind != gaps.PARTITION_DROPPED]
    return [
        Check("capture_gaps", len(others), "gaps in capture that no sweep has closed", others),
        Check("dropped_partitions", len(dropped), "tables that lost a partition since their last sweep", dropped, True),
    ]


async def check_outside(connection: Connection, settings: Settings) -> list[Check]:
    return []
