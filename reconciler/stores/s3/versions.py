"""Listing the versions of exactly one key."""

import math
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote_plus

from reconciler.stores.calls import Permit
from reconciler.stores.clock import clock_offset
from reconciler.stores.s3.client import VERSIONS_PAGE, S3Client, S3Error
from reconciler.stores.s3.deletes import Entry

_MAX_PAGES = 1000


@dataclass
class Versions:
    objects: list[Entry] = field(default_factory=list)
    markers: list[Entry] = field(default_factory=list)
    more_objects: bool = False
    more_markers: bool = False
    # When the newest of the objects was written, by our monotonic clock, if the store says.
    last_written: float = -math.inf


def _is_of(key: str, listed: str) -> bool:
    """Some stores encode the keys without saying so, or the reverse. Then they lack the prefix that we asked for."""
    return listed == key if listed.startswith(key) else unquote_plus(listed) == key or listed == unquote_plus(key)


def _written_at(version: Any) -> float:
    """Some stores give no time."""
    written: datetime | None = version.get("LastModified")
    return written.replace(tzinfo=written.tzinfo or UTC).timestamp() if written else -math.inf


async def list_versions(client: S3Client, key: str, permit: Permit) -> Versions:
    """About a page of each kind at most. Whoever deletes those can ask again for the rest."""
    found = Versions()
    position: dict[str, str] = {}
    for _ in range(_MAX_PAGES):
        asked_at = time.monotonic()
        page = await client.list_versions(key, permit, **position)
        offset = clock_offset(page.get("ResponseMetadata", {}).get("HTTPHeaders", {}).get("date", ""), asked_at)
        if "IsTruncated" not in page:
            if "Name" not in page:
                raise S3Error  # An empty or foreign reply must not pass for an empty listing.
            page["IsTruncated"] = bool(page.get("NextKeyMarker"))
            client.lists_oddly = True
        objects, markers = (
            [Entry(key, item.get("VersionId") or "null") for item in page.get(kind, ()) if _is_of(key, item["Key"])]
            for kind in ("Versions", "DeleteMarkers")
        )
        if any(not item.get("VersionId") for item in page.get("Versions", ())):
            client.lists_oddly = True
        found.objects += objects
        for item in page.get("Versions", ()):
            if _is_of(key, item["Key"]):
                found.last_written = max(found.last_written, _written_at(item) + offset)
        if len(found.markers) < VERSIONS_PAGE:
            found.markers += markers
        elif markers:
            found.more_markers = True
        # The prefix also matches longer keys, which sort after this one.
        past_key = len(objects) + len(markers) < len(page.get("Versions", ())) + len(page.get("DeleteMarkers", ()))
        if not page["IsTruncated"] or (past_key and page.get("NextKeyMarker") != key):
            return found
        if len(found.objects) >= VERSIONS_PAGE:
            found.more_objects = True
            return found
        following = {name: page[f"Next{name}"] for name in ("KeyMarker", "VersionIdMarker") if page.get(f"Next{name}")}
        if not following or following == position:
            break
        position = following
    raise S3Error
