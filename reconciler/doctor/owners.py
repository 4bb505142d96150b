"""Whose each store is. `verify` reports the same problems."""

from reconciler.finding import Finding
from reconciler.journal.owners import open_places
from reconciler.ownership.owner import JOURNAL, Look, Ownership
from reconciler.postgres.connection import Connection
from reconciler.reasons import Reason
from reconciler.schema import catalog
from reconciler.settings import Settings
from reconciler.stores.calls import Outage
from reconciler.stores.stores import Stores

_CHECK = "owner"


async def examine(connection: Connection, settings: Settings) -> list[Finding]:
    # A schema that is missing or out of date has a finding of its own.
    if (await catalog.installed(connection)).ready_version < catalog.SCHEMA_VERSION:
        return []
    async with open_places(connection, settings) as places:
        if not places.stores.every:
            lost = set(await places.tables.not_ours()) - {JOURNAL}
            findings = [_not_ours(name, "was another database's when it was last looked at") for name in sorted(lost)]
        else:
            findings = []
        looks: dict[str, Look] = {}
        for name, owner in places.owners.items():
            try:
                looks[name] = await owner.look()
            except Outage as outage:
                findings.append(_unreadable(name, outage.reason, places.stores))
        agreed = all(look.ours for look in looks.values() if look.marker)
        for name, look in looks.items():
            try:
                findings.append(await _judge(places.owners[name], look, agreed, places.stores))
            except Outage as outage:
                findings.append(_unreadable(name, outage.reason, places.stores))
        return findings


async def _judge(owner: Ownership, look: Look, agreed: bool, stores: Stores) -> Finding:
    name = owner.name
    if look.torn:
        return _unreadable(name, Reason.MARKER_UNREADABLE, stores)
    if not look.ours and look.marker:
        return _not_ours(name, f"belongs to another database, which was last seen at {look.marker.last_seen}")
    if not look.ours:
        return _not_ours(name, "has no marker, and this database is a copy")
    if look.is_swapped:
        reason = Reason.STORE_SWAPPED
        return Finding(_CHECK, "problem", f"{reason}: the store {name} has another store's address.", reason.remedy)
    writable = await owner.markers.is_writable()
    if not agreed and not (look.marker and writable):
        return _not_ours(name, "gets no token, and follows a store that is another database's")
    if not owner.takes_marker:
        detail = (
            f"The store {name} holds vectors, and so has no marker. It gets the first test alone, which tells a "
            "restored dump but not a snapshot clone, and follows the verdict of any other stores."
        )
        return Finding(_CHECK, "ok", detail)
    if not writable:
        detail = (
            f"The marker of the store {name} may not be written. So it gets the first test alone, which tells a "
            "restored dump but not a snapshot clone, and follows the verdict of the other stores."
        )
        return Finding(_CHECK, "warning", detail, "Allow writing `.reconciler-owner-*` there.")
    if not look.marker:
        return Finding(_CHECK, "ok", f"The store {name} has no owner's marker yet. Its first cleanup writes one.")
    return Finding(_CHECK, "ok", f"The store {name} belongs to this database.")


def _not_ours(name: str, why: str) -> Finding:
    reason = Reason.STORE_NOT_OURS
    return Finding(_CHECK, "problem", f"{reason}: the store {name} {why}.", reason.remedy)


def _unreadable(name: str, reason: Reason, stores: Stores) -> Finding:
    fix = "Repair the journal's folder or bucket." if name == JOURNAL else stores.advice(name, reason.remedy)
    return Finding(_CHECK, "problem", f"{reason}: the marker of the store {name} cannot be read.", fix)
