import os
import sys
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, cast

import anyio
import typer

from reconciler.cli.common import has_model, with_database
from reconciler.errors import ReconcilerError, UsageError
from reconciler.journal.faults import JournalError
from reconciler.journal.owners import Places, open_places
from reconciler.ownership.adoption import adopt, belongs_to_another, journal_may_follow
from reconciler.ownership.doubts import any_in_doubt, look_for_files
from reconciler.ownership.owner import CHECK_SECONDS, JOURNAL, Look
from reconciler.postgres.connection import Connection, explain
from reconciler.schema import catalog
from reconciler.settings import Settings
from reconciler.stores.local.store import LocalStore
from reconciler.stores.locators import MARKER, LocalPath, LocatorParser, S3Key
from reconciler.stores.markers import PREFIX
from reconciler.stores.store import Outage, always
from reconciler.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from reconciler.stores.s3.store import S3Store


def adopt_volume(
    take_over: Annotated[
        bool, typer.Option("--take-over", help="After a restore: take the stores from the database that owns them.")
    ] = False,
    store: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this store: local, s3 or journal. Repeatable.")
    ] = None,
    forget_mount: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Only declare that the mount at this folder of the root is gone for good."),
    ] = None,
) -> None:
    """Trust the mounted volume and the bucket, whichever are configured, and make this database their owner.

    From then on an object that is missing there counts as deleted, so first make sure that they are the right ones.
    Never use --take-over in a copy, such as a staging system: it would then delete production's files.

    \b
    Example:
      RECONCILER_LOCAL_ROOT=/app/uploads reconciler adopt-volume
    """
    settings = Settings.load()
    if forget_mount is not None:
        if take_over or store:
            raise UsageError("--forget-mount goes with no other option")
        anyio.run(_forget_mount, forget_mount, settings)
        return
    if not settings.local_root and not settings.s3_bucket:
        raise UsageError("neither RECONCILER_LOCAL_ROOT nor RECONCILER_S3_BUCKET is set")
    with_database(partial(_adopt_all, settings, store or [], take_over))


async def _adopt_all(settings: Settings, named: list[str], take_over: bool, db: Connection) -> None:
    if (await catalog.installed(db)).ready_version < catalog.SCHEMA_VERSION:
        raise ReconcilerError(explain("KL425"))
    async with open_places(db, settings) as places:
        if not places.owners.keys() >= set(named):
            raise UsageError(f"--store: the configured stores are {', '.join(places.owners)}")
        chosen = [name for name in places.owners if name in named or not named]
        looks = await _look_at(places, chosen)
        refusals = await _refusals(places, looks, chosen, take_over)
        for name in chosen:
            if name not in refusals:
                await _adopt(places, name, looks[name], take_over, settings)
        if take_over and not named and not refusals:
            await places.tables.become_original(chosen)
        if not await has_model(db):
            await _settle_doubts(places, settings, any(look.stored and not look.ours for look in looks.values()))
    if JOURNAL in refusals and not take_over and JOURNAL not in named:
        _warn(refusals.pop(JOURNAL))
    if refusals:
        raise ReconcilerError(" ".join(refusals.values()))


async def _look_at(places: Places, chosen: list[str]) -> dict[str, Look]:
    looks = {}
    for name, owner in places.owners.items():
        try:
            looks[name] = await owner.look()
        except Outage as outage:
            if name in chosen:
                remedy = "Check RECONCILER_JOURNAL." if name == JOURNAL else outage.reason.remedy
                raise ReconcilerError(f"cannot reach the store {name}, so nothing was done. {remedy}") from None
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


async def _journal_is_empty(places: Places) -> bool:
    with suppress(JournalError):
        return places.journal is not None and not await places.journal.sizes("")
    return False


async def _adopt(places: Places, name: str, look: Look, take_over: bool, settings: Settings) -> None:
    try:
        marked = await adopt(places.owners[name], look, places.tables, take_over=take_over)
    except Outage as outage:
        raise ReconcilerError(f"cannot write the marker of the store {name}. {outage.reason.remedy}") from None
    if look.stored and not look.ours:
        print(f"Took over the store {name} from its former owner{_last_seen(look)}.")
    else:
        print(f"The store {name} belongs to this database.")
    if not marked:
        _warn(f"the marker of the store {name} may not be written, so no other database learns whose it is.")
    for kind, breaker in places.stores.items():
        if breaker.store.name == name and kind is LocalPath:
            await _trust_volume(cast(LocalStore, breaker.store), settings.local_root or "")
        elif breaker.store.name == name and kind is S3Key:
            await _trust_bucket(cast("S3Store", breaker.store))


def _last_seen(look: Look) -> str:
    return f", last seen at {look.marker.last_seen}" if look.marker else ""


async def _settle_doubts(places: Places, settings: Settings, had_owner: bool) -> None:
    if not await any_in_doubt(places.tables):
        return
    # A former owner that still runs ends its deletes at its next check.
    await anyio.sleep(CHECK_SECONDS if had_owner else 0)
    try:
        lacking = await look_for_files(places.tables, places.stores, LocatorParser.of(settings))
    except Outage as outage:
        raise ReconcilerError(f"cannot look for the files of waiting deletes. {outage.reason.remedy}") from None
    if lacking:
        print(f"Waiting deletes that cannot be undone, because their files were not all found: {lacking:,}.")


async def _trust_bucket(store: "S3Store") -> None:
    try:
        await store.bucket.learn_versioning(always)
    except Outage as outage:
        raise ReconcilerError(f"cannot reach RECONCILER_S3_BUCKET. {outage.reason.remedy}") from None
    await store.trust.grant()
    print("The bucket is trusted, and waiting events will finish.")


async def _trust_volume(store: LocalStore, root: str) -> None:
    try:
        await store.adopt()
        away = await store.record_mounts()
    except Outage as outage:
        raise ReconcilerError(f"cannot write {MARKER} in RECONCILER_LOCAL_ROOT. {outage.reason.remedy}") from None
    print(f"The volume is trusted, and waiting events will finish. To undo this, remove {MARKER} from its root.")
    if away:
        _warn("a mount below the root is away. See `reconciler doctor` and --forget-mount.")
    with os.scandir(root) as entries:
        if all(entry.name in (MARKER, "lost+found") or entry.name.startswith(PREFIX) for entry in entries):
            _warn("it is empty. If the mount is missing, undo this now.")


async def _forget_mount(folder: str, settings: Settings) -> None:
    if not (root := settings.local_root):
        raise UsageError("RECONCILER_LOCAL_ROOT is not set")
    point = os.path.relpath(os.path.join(root, folder), root)
    store = LocalStore(root, settings.storage_timeout_seconds, Metrics().storage_latency)
    try:
        if point not in await store.record_mounts():
            raise ReconcilerError("no mount is away from that folder. `reconciler doctor` lists the mounts.")
        await store.forget_mount(point)
    except Outage as outage:
        raise ReconcilerError(f"cannot forget the mount. {outage.reason.remedy}") from None
    print("The mount is forgotten, and the files that are missing under it will count as deleted.")


def _warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)
