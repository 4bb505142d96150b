"""What we know of the bucket as a whole: whether it keeps versions, and whether it is up."""

import re
import time
import uuid
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Literal

from pydantic import SecretStr

from reconciler.stores.calls import Permit, Timer, always
from reconciler.stores.clock import least_age
from reconciler.stores.probing import Prober
from reconciler.stores.s3.address import BucketAddress
from reconciler.stores.s3.client import S3Client, S3Error, Unconfirmed
from reconciler.stores.s3.deletes import Deleter, Entry, Replies
from reconciler.stores.s3.neighbours import list_page
from reconciler.stores.s3.versions import list_versions
from reconciler.stores.store import Begun, Outcome

_VERSIONING_SECONDS = 60
_UNKNOWN_PARAMETER = ("InvalidArgument", "InvalidRequest", "BadRequest", "UnsupportedOperation", "NotSupported")


def age_of(now: float, written: float, etag: str) -> float | Begun:
    seconds = least_age(now, written)
    # Amazon dates a multipart object by the start of its upload. Its ETag ends in the number of its parts.
    return Begun(seconds, f"{written:.0f} {etag}") if re.search(r'-\d+"?$', etag) else seconds


class Bucket(Prober):
    def __init__(self, address: BucketAddress, timer: Timer, key: SecretStr | None = None) -> None:
        super().__init__(self._probe_delete)
        self.client = S3Client(address, timer, key)
        self.deleter = Deleter(self.client, self.confirm_up)
        self.versioning: Literal["off", "on", "unknown"] = "unknown"
        self.keeps_versions = address.keeps_versions
        # What the last probe's delete got, if that was neither a success nor an outage.
        self.probe_error: S3Error | None = None
        self.has_shown_an_object = False
        self.has_shown_replication = False
        # Whether a key was still there after the store had confirmed its delete.
        self.has_confirmed_falsely = False
        self._prefix = address.prefix
        self._versioning_known_until = 0.0

    @property
    def versioned(self) -> bool:
        """Treating a bucket as versioned is right either way, so that is what not knowing means."""
        return self.versioning != "off"

    @property
    def erases_versions(self) -> bool:
        return self.versioned and not self.keeps_versions

    async def reconnect(self) -> None:
        await self.client.close()
        self._versioning_known_until = 0
        self.deleter.forget_quirks()

    async def learn_versioning(self, permit: Permit) -> None:
        if time.monotonic() < self._versioning_known_until:
            return
        try:
            status = (await self.client.call("get_bucket_versioning", permit)).get("Status")
        except S3Error as error:
            if error.skewed or not (error.denied or error.of_call):
                raise error.outage from error
            self.versioning = "off" if error.unsupported else await self._guess_versioning(permit)
        else:
            # A suspended bucket still holds its old versions.
            known = status in ("Enabled", "Suspended")
            self.versioning = "on" if known else await self._guess_versioning(permit) if status else "off"
        self._versioning_known_until = time.monotonic() + _VERSIONING_SECONDS

    async def confirm_look_ups_work(self, permit: Permit) -> None:
        await self.shows(self.impossible_key(), permit)

    async def head(self, key: str, permit: Permit) -> float | Begun:
        """Returns the seconds since the object was written, by the store's own clock, or 0 if it does not say."""
        try:
            headers = await self.client.head(key, permit)
        except S3Error as error:
            # A look-up of an object that is encrypted with a customer's key would have to present that key.
            if error.status == 400 and (age := await self._listed_age(key, permit)) is not None:
                return age
            raise
        self.has_shown_an_object = True
        self.has_shown_replication |= "x-amz-replication-status" in headers
        now, written = (parsedate_tz(headers.get(name, "")) for name in ("date", "last-modified"))
        return age_of(mktime_tz(now), mktime_tz(written), headers.get("etag", "")) if now and written else 0

    async def shows(self, key: str, permit: Permit) -> bool:
        """Whether this role can see the key. Any answer but yes or no is an outage."""
        try:
            await self.head(key, permit)
        except S3Error as error:
            if error.status not in (400, 403, 404) and not error.unsupported:
                raise error.outage from error
            return False
        return True

    async def is_replicated(self) -> bool:
        """False too if the role may not ask."""
        with suppress(S3Error):
            reply = await self.client.call("get_bucket_replication", always)
            rules = reply.get("ReplicationConfiguration", {}).get("Rules", ())
            return any(rule.get("Status") != "Disabled" for rule in rules)
        return False

    def impossible_key(self) -> str:
        return f"{self._prefix}.reconciler-probe-{uuid.uuid4().hex}"

    async def _listed_age(self, key: str, permit: Permit) -> float | Begun | None:
        page = await list_page(self.client, key, 1, permit)
        if not page or not page.items or (item := page.items[0])["Key"] != key:
            return None
        return age_of(page.now, item["LastModified"].timestamp(), item.get("ETag", "")) if page.now else 0

    async def _guess_versioning(self, permit: Permit) -> Literal["off", "unknown"]:
        """A store that has no version listing has no versions."""
        try:
            await list_versions(self.client, self.impossible_key(), permit)
        except S3Error as error:
            if error.unsupported or error.code in _UNKNOWN_PARAMETER:
                return "off"
            if not error.denied:
                raise error.outage from error
        return "unknown"

    async def _probe_delete(self, permit: Permit) -> None:
        """The same kind of delete as the real ones, of a key that cannot exist."""
        entry = Entry(self.impossible_key())
        if self.erases_versions:
            await list_versions(self.client, entry.key, permit)
            entry = Entry(entry.key, "null")
        replies: Replies = {}
        await self.deleter.delete([entry], permit, replies)
        first = replies[entry]
        if isinstance(first, S3Error) and (first.of_call or first.of_key):
            await self.deleter.delete_singly([entry], permit, replies)
            if not (first.of_key and first.denied) and isinstance(replies[entry], Outcome):
                self.deleter.stop_batching()
        reply = replies[entry]
        if isinstance(reply, S3Error):
            # Some stores deny the delete of a key that is absent, or leave it out of their reply.
            denies_key = isinstance(first, S3Error) and first.of_key and first.denied and reply.denied
            if not denies_key and not isinstance(reply, Unconfirmed):
                raise reply
        self.probe_error = reply if isinstance(reply, S3Error) else None
        if reply is Outcome.VERSION_KEPT:
            # The probe left a delete marker. A role that keeps versions need not be able to remove it.
            with suppress(S3Error):
                markers = (await list_versions(self.client, entry.key, permit)).markers
                await self.deleter.delete(markers, permit, replies)
