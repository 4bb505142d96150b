"""What a short listing at a key shows, and a look-up of that key cannot."""

from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

from reconciler.stores.calls import Permit
from reconciler.stores.s3.client import S3Client, S3Error


class Page(NamedTuple):
    items: list[Any]
    more: bool
    # By the store's own clock, if it says.
    now: float | None


async def list_page(client: S3Client, prefix: str, size: int, permit: Permit, after: str = "") -> Page | None:
    """None if the role may not list, or the store does not take this listing."""
    start = {"StartAfter": after} if after else {}
    try:
        reply = await client.call("list_objects_v2", permit, Prefix=prefix, MaxKeys=size, **start)
    except S3Error as error:
        if error.denied or error.unsupported or error.status == 400:
            return None
        raise
    if "IsTruncated" not in reply:
        raise S3Error  # An empty or foreign reply must not pass for an empty listing.
    date = parsedate_tz(reply["ResponseMetadata"]["HTTPHeaders"].get("date", ""))
    return Page(reply.get("Contents", []), reply["IsTruncated"], mktime_tz(date) if date else None)


async def may_reach_another(client: S3Client, key: str, permit: Permit) -> bool:
    """SeaweedFS reads a backslash as a slash in a look-up or a single delete. Only a listing shows a key as it is."""
    if "\\" not in key:
        return False
    page = await list_page(client, key, 1, permit)
    return not (page and page.items and page.items[0]["Key"] == key)


def next_position(reply: Any, position: dict[str, str], marker: str = "ContinuationToken") -> dict[str, str]:
    """The parameters of the page after this reply, or none if it was the last."""
    following = reply.get(f"Next{marker}")
    more = reply.get("IsTruncated", bool(following))
    # Some stores leave `IsTruncated` out of a listing of versions.
    is_listing = "IsTruncated" in reply or (marker == "KeyMarker" and "Name" in reply)
    # A foreign reply must not pass for the end of the listing, nor a repeated page go on for ever.
    if not is_listing or (more and following in (None, "", position.get(marker))):
        raise S3Error
    if more:
        return {marker: following}
    # SeaweedFS calls a full page the last if it ends with the last folder's own key.
    keys = [item["Key"] for item in reply.get("Contents", ())]
    if not keys or len(keys) < reply.get("MaxKeys", 0) or not keys[-1].endswith("/"):
        return {}
    if keys[-1] == position.get("StartAfter"):
        raise S3Error
    return {"StartAfter": keys[-1]}


async def is_folder(client: S3Client, key: str, permit: Permit, *, versioned: bool) -> bool:
    """Whether anything lies below the key. A page that is empty but not the last counts too."""
    if versioned:
        try:
            reply = await client.list_versions(f"{key}/", permit)
        except S3Error as error:
            if not (error.denied or error.unsupported or error.status == 400):
                raise
        else:
            if reply.get("Versions") or reply.get("IsTruncated"):
                return True
    page = await list_page(client, f"{key}/", 1, permit)
    return bool(page and (page.items or page.more))


async def list_after(client: S3Client, permit: Permit, prefix: str, size: int, after: str) -> tuple[list[str], bool]:
    page = await list_page(client, prefix, size, permit, after)
    return ([item["Key"] for item in page.items], page.more) if page else ([], False)
