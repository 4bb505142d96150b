"""Listing the versions of exactly one key."""

from dataclasses import dataclass, field
from urllib.parse import unquote_plus

from reconciler.storage.s3.client import VERSIONS_PAGE, S3Client, S3Error
from reconciler.storage.s3.deletes import Entry
from reconciler.storage.store import Permit

_MAX_PAGES = 1000


@dataclass
class Versions:
    objects: list[Entry] = field(default_factory=list)
    markers: list[Entry] = field(default_factory=list)
    more_objects: bool = False
    more_markers: bool = False


def _is_of(key: str, listed: str) -> bool:
    """Some stores encode the keys without saying so, or the reverse. Then they lack the prefix that we asked for."""
    return listed == key if listed.startswith(key) else unquote_plus(listed) == key or listed == unquote_plus(key)


async def list_versions(client: S3Client, key: str, permit: Permit) -> Versions:
    """About a page of each kind at most. Whoever deletes those can ask again for the rest."""
    found = Versions()
    position: dict[str, str] = {}
    for _ in range(_MAX_PAGES):
        page = await client.list_versions(key, permit, **position)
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
