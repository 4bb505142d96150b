"""What a failed request to Azure means. Nothing of the SDK's text is kept, since that can quote a URL with its SAS."""

from reconciler.reasons import Reason
from reconciler.stores.calls import Outage
from reconciler.stores.probing import RequestFailed


class AzureError(RequestFailed):
    """A failed request, or one blob's error in a batch. `status` is 0 if there was no HTTP error reply."""

    def __init__(self, status: int = 0, code: str = "") -> None:
        super().__init__()
        self.status = status
        self.code = code
        self.denied = status in (401, 403)
        self.throttled = status in (429, 503)
        # A missing container answers 404 too, and so may a proxy.
        self.absent = code == "BlobNotFound"
        self.changed = code == "ConditionNotMet"
        self.leased = status == 412 and "Lease" in code
        self.immutable = code.startswith("BlobImmutable")
        self.unsupported = status in (400, 405, 501) or "NotYetSupported" in code

    @property
    def reason(self) -> Reason:
        """What this means for one blob, given that the store passes its probe."""
        if self.leased:
            return Reason.OBJECT_LEASED
        if self.immutable:
            return Reason.OBJECT_LOCKED
        if self.throttled or self.code.startswith("Container"):
            return Reason.STORE_UNAVAILABLE
        return Reason.OBJECT_DENIED if self.denied else Reason.OBJECT_FAILED

    @property
    def outage(self) -> Outage:
        return Outage(Reason.STORE_DENIED if self.denied else Reason.STORE_UNAVAILABLE)
