import os
import sys
from typing import Annotated

import anyio
import typer

from reconciler.database.trust import StoredTrust
from reconciler.errors import ReconcilerError, UsageError
from reconciler.settings import Settings
from reconciler.storage.local.store import LocalStore
from reconciler.storage.locators import MARKER
from reconciler.storage.store import Outage, always
from reconciler.telemetry.metrics import Metrics


def adopt_volume(
    forget_mount: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Only declare that the mount at this folder of the root is gone for good."),
    ] = None,
) -> None:
    """Trust the mounted volume and the bucket, whichever are configured.

    From then on an object that is missing there counts as deleted, so first make sure that they are the right ones.

    \b
    Example:
      RECONCILER_LOCAL_ROOT=/app/uploads reconciler adopt-volume
    """
    settings = Settings.load()
    if forget_mount is not None:
        anyio.run(_forget_mount, forget_mount, settings)
        return
    if not settings.local_root and not settings.s3_bucket:
        raise UsageError("neither RECONCILER_LOCAL_ROOT nor RECONCILER_S3_BUCKET is set")
    if settings.local_root:
        _adopt_volume(settings.local_root, settings)
    if settings.s3_bucket:
        anyio.run(_adopt_bucket, settings)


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


async def _adopt_bucket(settings: Settings) -> None:
    # Imported here, because the SDK is slow to load and large.
    from reconciler.storage.s3.store import S3Store

    store = S3Store(settings, Metrics().storage_latency, StoredTrust(settings))
    try:
        await store.bucket.learn_versioning(always)
    except Outage as outage:
        raise ReconcilerError(f"cannot reach RECONCILER_S3_BUCKET. {outage.reason.remedy}") from None
    finally:
        await store.close()
    await store.trust.grant()
    print("The bucket is trusted, and waiting events will finish.")


def _adopt_volume(root: str, settings: Settings) -> None:
    store = LocalStore(root, settings.storage_timeout_seconds, Metrics().storage_latency)
    try:
        anyio.run(store.adopt)
        away = anyio.run(store.record_mounts)
    except Outage as outage:
        raise ReconcilerError(f"cannot write {MARKER} in RECONCILER_LOCAL_ROOT. {outage.reason.remedy}") from None
    print(f"The volume is trusted, and waiting events will finish. To undo this, remove {MARKER} from its root.")
    if away:
        print("warning: a mount below the root is away. See `reconciler doctor` and --forget-mount.", file=sys.stderr)
    with os.scandir(root) as entries:
        if all(entry.name in (MARKER, "lost+found") for entry in entries):
            print("warning: it is empty. If the mount is missing, undo this now.", file=sys.stderr)
