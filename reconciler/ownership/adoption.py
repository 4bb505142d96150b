"""Makes this database the owner of a store, on an operator's word."""

import uuid
from collections.abc import Collection, Mapping

import anyio

from reconciler.errors import ReconcilerError
from reconciler.ownership.marker import Marker
from reconciler.ownership.owner import JOURNAL, Look, Ownership
from reconciler.ownership.tables import OwnershipTables
from reconciler.stores.markers import Changed, Unwritable

_TRIES = 5
# Where a write cannot be made conditional, a former owner's renewal that was under way lands within this time.
_SETTLE_SECONDS = 1


async def belongs_to_another(owner: Ownership, look: Look) -> bool:
    """Whether adopting the store would take it from someone."""
    if look.ours:
        return False
    # A copy inherits the original's trust in a bucket, which so names an owner even without a marker.
    return bool(look.stored) or (owner.markers.is_global and await owner.markers.is_trusted())


async def adopt(owner: Ownership, look: Look, tables: OwnershipTables, *, take_over: bool) -> bool:
    """Returns whether the store has this database's marker now. If not, the first test alone protects it."""

    async def on_our_word() -> bool:
        return True

    # A take-over is the operator's word that there was a restore, even one that no marker shows.
    if look.ours and not take_over and await owner.check(sees_ours=on_our_word):
        return bool((await owner.look()).marker)
    for _ in range(_TRIES):
        if look.stored and not look.ours and not take_over:
            break
        token, at = await tables.begin_adoption(owner.name)
        store = look.marker.store if look.marker else str(uuid.uuid4())
        marker = Marker(store, look.verdict.database, token, at, look.verdict.siblings)
        try:
            await owner.markers.write(owner.marker_name, marker.encode(), look.stored)
        except Unwritable:
            if look.stored and not look.ours:
                raise ReconcilerError(f"the marker of the store {owner.name} may not be written.") from None
            await tables.finish_adoption(owner.name, owner.address, look.marker.store if look.marker else None)
            return False
        except Changed:
            pass
        await anyio.sleep(_SETTLE_SECONDS if look.stored else 0)
        look = await owner.look()
        if look.marker and look.ours:
            await tables.finish_adoption(owner.name, owner.address, look.marker.store)
            return True
    raise ReconcilerError(f"another database is writing the marker of the store {owner.name}. Run this again.")


def journal_may_follow(owners: Mapping[str, Ownership], looks: Mapping[str, Look], taken: Collection[str]) -> bool:
    """Whether this database, once it has `taken`, owns every store that the journal's owner had.

    Otherwise its deletes would be replayed on rows whose files are in a store that it knows nothing of.
    """
    journal = looks[JOURNAL]
    ours = set()
    for name, look in looks.items():
        if name == JOURNAL or not (look.ours or name in taken):
            continue
        if look.marker:
            ours.add(look.marker.store)
        # The journal knows a store by its address until that has a marker, and for a few seconds more.
        if not look.marker or not (look.ours or (journal.marker and journal.marker.database != look.marker.database)):
            ours.add(owners[name].address)
    return ours.issuperset(journal.marker.siblings if journal.marker else journal.verdict.siblings)
