"""Whether the configured bucket is known to be the host's. Any other bucket shows every key as absent."""

import hashlib

from reconciler.stores.s3.address import BucketAddress
from reconciler.stores.trust import StoreTrust, Trust


class BucketTrust(StoreTrust):
    def __init__(self, address: BucketAddress, stored: Trust) -> None:
        place = f"{(address.endpoint or '').rstrip('/')}\n{address.bucket}"
        super().__init__(hashlib.sha256(place.encode()).hexdigest(), stored)
