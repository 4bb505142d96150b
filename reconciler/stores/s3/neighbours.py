"""What a short listing at a key shows, and a look-up of that key cannot."""

from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

from reconciler.stores.calls import Permit
from reconciler.stores.s3.client import S3Client, S3Error

# The search for a key in another letter case reads at most so many pages, of so many keys.
_CASE_PAGES = 50
_CASE_PAGE = 20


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


async def in_another_case(client: S3Client, prefix: str, key: str, permit: Permit) -> str | None:
    """A key that differs from this one only in letter case, after the store's prefix.

    Keys are listed in order, so each page starts where the next such key could stand, and skips all between.
    """
    letters = [[each] for each in prefix] + [_cases(each) for each in key.removeprefix(prefix)]
    fixed = next((n for n, cases in enumerate(letters) if len(cases) > 1), None)
    if fixed is None:
        return None
    last = ""
    for _ in range(_CASE_PAGES):
        if (wanted := _first_after(letters, last)) is None:
            break
        page = await list_page(client, key[:fixed], _CASE_PAGE, permit, max(last, wanted[:-1]))
        if not page or not page.items:
            break
        for last in (str(item["Key"]) for item in page.items):
            if last != key and last.lower() == key.lower():
                return last
        if not page.more:
            break
    return None


def _cases(character: str) -> list[str]:
    return sorted(each for each in {character, character.lower(), character.upper()} if len(each) == 1)


def _first_after(letters: list[list[str]], text: str) -> str | None:
    """The first text after this one that has, in each place, one of the letters given for it."""
    common = 0
    while common < min(len(text), len(letters) - 1) and text[common] in letters[common]:
        common += 1
    for place in range(common, -1, -1):
        for letter in letters[place]:
            if letter > text[place : place + 1]:
                return text[:place] + letter + "".join(cases[0] for cases in letters[place + 1 :])
    return None
