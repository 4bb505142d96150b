"""The grace periods, holds and pauses that a delete would meet."""

from dataclasses import dataclass, field

from reconciler.durations import parse_duration
from reconciler.engine import policy
from reconciler.postgres.connection import Connection


@dataclass
class Barriers:
    # In seconds. These are what `migrate` would install.
    grace: float = parse_duration("24h")
    derived: float = parse_duration("5m")
    # For each tenant, with the empty one for all, a reason and the end of a sentence.
    stops: dict[str, tuple[str, str]] = field(default_factory=dict)
    note: str | None = None


async def read_barriers(connection: Connection) -> Barriers:
    readable = await connection.fetchval(
        """SELECT bool_and(has_function_privilege(p.oid, 'EXECUTE')) FROM pg_proc p
           JOIN pg_namespace n ON n.oid = p.pronamespace AND n.nspname = 'knowledge_lifecycle'
           WHERE p.proname IN ('show_policy', 'list_holds', 'tenant_of')"""
    )
    if readable is None:
        return Barriers(note="No model is installed, so the grace periods are the defaults.")
    if not readable:
        return Barriers(note="This login may not read the policy and the holds, so the defaults are assumed.")
    found = await policy.policy(connection)
    holds = await connection.fetch("SELECT organization_id FROM knowledge_lifecycle.list_holds(NULL)")
    stops = {tenant or "": ("on_hold", "a hold covers it until that is released") for (tenant,) in holds}
    stops |= {each["organization"] or "": ("paused", "its cleanup is paused") for each in found["pauses"]}
    return Barriers(found["grace_seconds"], found["derived_seconds"], stops)
