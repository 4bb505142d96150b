"""Finds the store of a locator, whose address then reads it. Pure: nothing here touches a store."""

from collections.abc import Mapping
from dataclasses import dataclass

from reconciler.reasons import Reason
from reconciler.stores.locators import AMAZON, URL, Declared, Locator, Written, text_of
from reconciler.stores.prefixes import parse_prefix
from reconciler.stores.store import Address

# The stores that have settings of their own.
LOCAL = "local"
S3 = "s3"

# The database cuts a longer locator short, and what is left of it could name another object.
_MAX_CHARACTERS = 8192


@dataclass(frozen=True)
class LocatorParser:
    addresses: Mapping[str, Address]
    # What a key of the store `s3` starts with, whether or not that is configured.
    prefix: str

    def parse(self, written: Written | None) -> Locator | Reason | None:
        """None for a row without an object; a reason for one that cannot or must not be touched."""
        if not written:
            return None
        if len(text := text_of(written)) > _MAX_CHARACTERS:
            return Reason.LOCATOR_MALFORMED
        if isinstance(written, Declared) and written.is_prefix:
            return parse_prefix(written, self.parse)
        if url := URL.fullmatch(text):
            return self._by_scheme(url[1].lower(), written)
        if isinstance(written, str):
            return self._by_look(written)
        if text.startswith("/"):
            return self._by_scheme("", written)
        return self._by_name(written.store, written) if written.store else Reason.LOCATOR_RELATIVE

    def may_lie_in(self, store: str, live: Written) -> bool:
        """A locator that we would refuse to delete by may still be one that the host reads an object by."""
        if isinstance(live, str):
            return not isinstance(placed := self.parse(live), Locator) or placed.store == store
        return live.store in ("", store) or live.text.startswith("/")

    def _by_name(self, store: str, written: Written) -> Locator | Reason:
        if store in self.addresses:
            return self.addresses[store].parse(written)
        if store == S3:
            return Reason.S3_NOT_CONFIGURED
        return Reason.LOCATOR_TRAVERSAL if ".." in text_of(written).split("/") else Reason.VOLUME_NOT_CONFIGURED

    def _by_scheme(self, scheme: str, written: Written) -> Locator | Reason:
        if answers := [address.parse(written) for address in self.addresses.values() if scheme in address.schemes]:
            return next((answer for answer in answers if isinstance(answer, Locator)), answers[0])
        store = _usual_store(text_of(written))
        return self._by_name(store, written) if store else Reason.LOCATOR_OTHER_HOST

    def _by_look(self, text: str) -> Locator | Reason:
        """Plain text is a key if it starts with the prefix, and otherwise a path."""
        if S3 in self.addresses and text.startswith(self.prefix):
            return self._by_name(S3, text)
        placed, refusal = self._by_name(LOCAL, text), self._refusal_as_key(text)
        if isinstance(placed, Locator):
            return placed._replace(refusal=refusal) if refusal else placed
        return refusal if refusal and placed is Reason.VOLUME_NOT_CONFIGURED else placed

    def _refusal_as_key(self, path: str) -> Reason | None:
        """None unless the path could also be a key."""
        has_bucket = S3 in self.addresses
        if path.startswith("/") or sum(segment not in ("", ".") for segment in path.split("/")) < 2:
            under_prefix = path.replace("\\", "/").startswith(self.prefix)
            return Reason.LOCATOR_OUTSIDE_PREFIX if has_bucket and under_prefix else None
        if has_bucket:
            return Reason.LOCATOR_OUTSIDE_PREFIX
        return Reason.S3_NOT_CONFIGURED if path.startswith(self.prefix) else None


def _usual_store(text: str) -> str | None:
    """Whose absence a path or a URL waits for, if no configured store takes it. Another site's URL waits for none."""
    if not (url := URL.fullmatch(text)):
        return LOCAL
    scheme, host = url[1].lower(), url[2].lower().partition(":")[0]
    return S3 if scheme == "s3" or (scheme in ("http", "https") and AMAZON.fullmatch(host)) else None
