import sys
from contextlib import suppress
from functools import partial
from typing import Annotated

import anyio
import typer

from reconciler.cli.common import with_database
from reconciler.engine.queue import open_queue
from reconciler.engine.sightings import by_store, has_any
from reconciler.engine.trust import StoredTrust
from reconciler.errors import ReconcilerError, UsageError
from reconciler.hosts import registry
from reconciler.journal.faults import JournalError
from reconciler.journal.owners import Places, open_places
from reconciler.ownership.adoption import adopt, belongs_to_another, journal_may_follow
from reconciler.ownership.doubts import any_in_doubt, look_for_files
from reconciler.ownership.owner import CHECK_SECONDS, JOURNAL, Look
from reconciler.postgres.connection import Connection, explain
from reconciler.reasons import Reason
from reconciler.schema import catalog
from reconciler.setting_names import ANY_STORE
from reconciler.settings import Settings
from reconciler.stores.calls import Outage
from reconciler.stores.store import RecordStore
from reconciler.stores.stores import open_stores
from reconciler.telemetry.health import Health
from reconciler.telemetry.metrics import Metrics

_SAMPLE = 200


def adopt_volume(
    take_over: Annotated[
        bool, typer.Option("--take-over", help="After a restore: take the stores from the database that owns them.")
    ] = False,
    store: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this store, such as local or rag. Repeatable.")
    ] = None,
    empty: Annotated[
        bool, typer.Option("--empty", help="Adopt a store even if it has none of the sampled live rows' objects.")
    ] = False,
    forget_mount: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Only declare that the mount at this folder of the root is gone for good."),
    ] = None,
) -> None:
    """Trust the configured stores, and make this database their owner.

    From then on an object that is missing there counts as deleted, so first make sure that they are the right ones.
    Never use --take-over in a copy, such as a staging system: it would then delete production's files.

    \b
    Example:
      RECONCILER_LOCAL_ROOT=/app/uploads reconciler adopt-volume
    """
    settings = Settings.load()
    if forget_mount is not None:
        if take_over or empty:
            raise UsageError("--forget-mount goes with no other option, except --store")
        anyio.run(_forget_mount, forget_mount, store or [], settings)
        return
    if not settings.stores:
        raise UsageError(f"no store is configured: set {ANY_STORE}")
    with_database(partial(_adopt_all, settings, store or [], take_over, empty))


async def _adopt_all(settings: Settings, named: list[str], take_over: bool, empty: bool, db: Connection) -> None:
    if (await catalog.installed(db)).ready_version < catalog.SCHEMA_VERSION:
        raise ReconcilerError(explain("KL425"))
    async with open_places(db, settings) as places:
        if not places.owners.keys() >= set(named):
            raise UsageError(f"--store: the configured stores are {', '.join(places.owners)}")
        chosen = [name for name in places.owners if name in named or not named]
        looks = await _look_at(places, chosen)
        refusals = await _refusals(places, looks, chosen, take_over)
        if not named:
            refusals |= _swaps(looks)
        if not empty:
            # A marker shows the store to be the right one, although a restored database may name only erased objects.
            unproven = [name for name in chosen if name not in refusals and not (take_over and looks[name].stored)]
            await _require_objects(settings, places, unproven)
            await _require_collections(places, unproven)
        for name in chosen:
            if name not in refusals:
                await _adopt(places, name, looks[name], take_over)
        if take_over and not named and not refusals:
            await places.tables.become_original(chosen)
        if (await registry.require(db)).has_undo:
            await _settle_doubts(places, any(look.stored and not look.ours for look in looks.values()))
    if JOURNAL in refusals and not take_over and JOURNAL not in named:
        _warn(refusals.pop(JOURNAL))
    if refusals:
        raise ReconcilerError(" ".join(dict.fromkeys(refusals.values())))


async def _look_at(places: Places, chosen: list[str]) -> dict[str, Look]:
    looks = {}
    for name, owner in places.owners.items():
        try:
            looks[name] = await owner.look()
            if name in chosen and name in places.stores.records:
                await places.stores.records[name].probe()
        except Outage as outage:
            if name in chosen:
                raise _unreachable(places, name, outage) from None
    return looks


async def _refusals(places: Places, looks: dict[str, Look], chosen: list[str], take_over: bool) -> dict[str, str]:
    refusals = {}
    for name in chosen:
        if looks[name].ours or (name == JOURNAL and not looks[name].stored and await _journal_is_empty(places)):
            continue
        if not take_over and (name == JOURNAL or await belongs_to_another(places.owners[name], looks[name])):
            refusals[name] = (
                f"the store {name} belongs to another database{_last_seen(looks[name])}, and was not adopted. "
                "Give a copy a store of its own. If this database replaces the other, add --take-over."
            )
        elif name == JOURNAL and not journal_may_follow(places.owners, looks, chosen):
            refusals[name] = (
                "the journal was not taken, because it goes only together with every store that its owner had. "
                "In a copy, remove RECONCILER_JOURNAL and run `reconciler policy set --no-journal`."
            )
    return refusals


def _swaps(looks: dict[str, Look]) -> dict[str, str]:
    """Only a command that names such a store says that its pending deletes are meant for the other's address."""
    reason = Reason.STORE_SWAPPED
    if not (swapped := [name for name, look in looks.items() if look.verdict.swapped]):
        return {}
    return dict.fromkeys(swapped, f"not adopted ({reason}): {', '.join(swapped)}. {reason.remedy}")


async def _require_objects(settings: Settings, places: Places, names: list[str]) -> None:
    """An empty mount point or a wrong bucket would make every waiting object count as gone."""
    if places.stores.keys().isdisjoint(names):
        return
    async with open_queue(settings, Health(settings.database_timeout_seconds)) as queue:
        sample = by_store(await queue.sample(_SAMPLE), places.stores)
    for name in sample.keys() & names:
        try:
            found = await has_any(places.stores[name], sample[name])
        except Outage as outage:
            raise _unreachable(places, name, outage) from None
        if not found:
            raise ReconcilerError(
                f"the store {name} has none of the objects of {len(sample[name])} sampled live rows, so nothing was "
                f"done. {places.stores[name].admin.missing_fix} If it is meant to lack them, add --empty."
            )


async def _require_collections(places: Places, names: list[str]) -> None:
    """A new server answers as one from which all has been deleted."""
    for name, store in places.stores.records.items():
        try:
            if name not in names or await store.trust.holds() or await _has_collections(store):
                continue
        except Outage as outage:
            raise _unreachable(places, name, outage) from None
        setting = places.stores.declared[name].setting
        raise ReconcilerError(
            f"the store {name} has no collection, so nothing was done. Check that {setting} "
            "is the application's. If it is meant to be empty, add --empty."
        )


async def _has_collections(store: RecordStore) -> bool:
    return any([bool(page) async for page in store.records.collections()])


def _unreachable(places: Places, name: str, outage: Outage) -> ReconcilerError:
    return ReconcilerError(f"cannot reach the store {name}, so nothing was done. {_remedy(places, name, outage)}")


def _remedy(places: Places, name: str, outage: Outage) -> str:
    return "Check RECONCILER_JOURNAL." if name == JOURNAL else places.stores.advice(name, outage.reason.remedy)


async def _journal_is_empty(places: Places) -> bool:
    with suppress(JournalError):
        return places.journal is not None and not await places.journal.sizes("")
    return False


async def _adopt(places: Places, name: str, look: Look, take_over: bool) -> None:
    try:
        marked = await adopt(places.owners[name], look, places.tables, take_over=take_over)
    except Outage as outage:
        raise ReconcilerError(f"cannot write the marker of the store {name}. {_remedy(places, name, outage)}") from None
    if look.stored and not look.ours:
        print(f"Took over the store {name} from its former owner{_last_seen(look)}.")
    else:
        print(f"The store {name} belongs to this database.")
    if not marked and places.owners[name].takes_marker:
        _warn(f"the marker of the store {name} may not be written, so no other database learns whose it is.")
    if name in places.stores.records:
        await places.stores.records[name].trust.add()
        print("It is trusted, and waiting events will finish.")
    if name in places.stores:
        adopted = await places.stores[name].admin.adopt()
        print(adopted.message)
        for warning in adopted.warnings:
            _warn(warning)


def _last_seen(look: Look) -> str:
    return f", last seen at {look.marker.last_seen}" if look.marker else ""


async def _settle_doubts(places: Places, had_owner: bool) -> None:
    if not await any_in_doubt(places.tables):
        return
    # A former owner that still runs ends its deletes at its next check.
    await anyio.sleep(CHECK_SECONDS if had_owner else 0)
    try:
        lacking = await look_for_files(places.tables, places.stores)
    except Outage as outage:
        raise ReconcilerError(f"cannot look for the files of waiting deletes. {outage.reason.remedy}") from None
    if lacking:
        print(f"Waiting deletes that cannot be undone, because their files were not all found: {lacking:,}.")


async def _forget_mount(folder: str, named: list[str], settings: Settings) -> None:
    async with open_stores(settings, Metrics(), StoredTrust(settings)) as stores:
        if not (volumes := {name: store.mounts for name, store in stores.items() if store.mounts}):
            raise UsageError("no volume is configured: set RECONCILER_LOCAL_ROOT or RECONCILER_STORE_<NAME>_URL")
        name, *others = named or volumes
        if others or name not in volumes:
            raise UsageError(f"--forget-mount needs --store with one of the volumes: {', '.join(volumes)}")
        await volumes[name].forget(folder)
    print("The mount is forgotten, and the files that are missing under it will count as deleted.")


def _warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)
