"""Whether the configured bucket is known to be the host's. Any other bucket shows every key as absent."""

import hashlib

from reconciler.stores.s3.address import BucketAddress
from reconciler.stores.store import Trust


class BucketTrust:
    def __init__(self, address: BucketAddress, stored: Trust) -> None:
        place = f"{(address.endpoint or '').rstrip('/')}\n{address.bucket}"
        self.name = hashlib.sha256(place.encode()).hexdigest()
        self._stored = stored
        self._known = False

    async def holds(self) -> bool:
        if not self._known and await self._stored.has(self.name):
            self._known = True
        return self._known

    async def grant(self) -> None:
        await self._stored.add(self.name)
        self._known = True
