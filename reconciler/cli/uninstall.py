from typing import Annotated

import anyio
import typer

from reconciler.cli.migrate import Timeout, say
from reconciler.errors import UsageError
from reconciler.hosts import registry
from reconciler.journal.owners import open_places
from reconciler.ownership.owner import Ownership
from reconciler.postgres.connection import connect
from reconciler.schema import catalog
from reconciler.schema import uninstall as removal
from reconciler.settings import Settings
from reconciler.stores.calls import Outage
from reconciler.stores.markers import Unwritable


def uninstall(yes: Annotated[bool, typer.Option("--yes", help="Confirm.")] = False, timeout: Timeout = 3600) -> None:
    """Remove the functions, triggers, indexes, grants and holds that `migrate` added, and every proof of erasure.

    It refuses while an event is unfinished or dead. The application's own tables stay as they are.
    With the daemon's settings, it also removes this database's markers from the stores.

    \b
    Example:
      reconciler uninstall --yes
    """
    if not yes:
        raise UsageError(
            "this removes reconciler's functions, triggers, holds and proofs of erasure: add --yes to go ahead"
        )
    anyio.run(_uninstall, Settings.load(), timeout)


async def _uninstall(settings: Settings, timeout: float) -> None:
    async with connect(settings.dsn) as db, open_places(db, settings) as places:
        registry.require_event_types(await registry.installed(db), settings)
        # Only the schema can tell whose a marker is, and a refusal must leave the markers in place.
        current = (await catalog.installed(db)).ready_version >= catalog.SCHEMA_VERSION
        ours = [owner for owner in places.owners.values() if current and await _has_our_marker(owner)]
        await removal.uninstall(settings.dsn, say, timeout)
        for owner in ours:
            try:
                await owner.markers.remove(owner.marker_name)
            except (Outage, Unwritable):
                say(f"{owner.marker_name} could not be removed from the store {owner.name}.")


async def _has_our_marker(owner: Ownership) -> bool:
    try:
        look = await owner.look()
    except Outage:
        say(f"The store {owner.name} cannot be reached, so {owner.marker_name} stays there.")
        return False
    return look.ours and look.marker is not None
