"""Whether the configured bucket is known to be the host's. Any other bucket shows every key as absent."""

import hashlib

from reconciler.settings import Settings
from reconciler.stores.store import Trust


class BucketTrust:
    def __init__(self, settings: Settings, stored: Trust) -> None:
        address = f"{(settings.s3_endpoint_url or '').rstrip('/')}\n{settings.s3_bucket}"
        self.name = hashlib.sha256(address.encode()).hexdigest()
        self._stored = stored
        self._known = False

    async def holds(self) -> bool:
        if not self._known and await self._stored.has(self.name):
            self._known = True
        return self._known

    async def grant(self) -> None:
        await self._stored.add(self.name)
        self._known = True
