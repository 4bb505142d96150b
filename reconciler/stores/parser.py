"""Finds the store of a locator, whose address then reads it. Pure: nothing here touches a store."""

from collections.abc import Mapping
from dataclasses import dataclass

from reconciler.reasons import Reason
from reconciler.stores.locators import AMAZON, AZURE, URL, Declared, Locator, Written, text_of
from reconciler.stores.prefixes import parse_prefix
from reconciler.stores.store import Address

# The stores that have settings of their own.
LOCAL = "local"
S3 = "s3"

# The database cuts a longer locator short, and what is left of it could name another object.
_MAX_CHARACTERS = 8192
# What an address says of a locator that lies outside its store, from the nearest miss on.
_ELSEWHERE = (
    Reason.LOCATOR_OUTSIDE_ROOT,
    Reason.LOCATOR_OUTSIDE_PREFIX,
    Reason.LOCATOR_OTHER_BUCKET,
    Reason.LOCATOR_OTHER_HOST,
)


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

    def as_path(self, volume: str, live: Written) -> str | None:
        """The path by which a live locator may reach a file of this volume, absolute or from its root.

        One that we would refuse to delete by may still be one that the host reads by, and a path on another volume may
        lead here through a link.
        """
        if isinstance(live, str):
            text, store = live, placed.store if isinstance(placed := self.parse(live), Locator) else ""
        else:
            text, store = live.text, live.store
        if store in ("", volume) or text.startswith("/"):
            return text
        other = self.addresses.get(store)
        return other.spell(text) if other and "" in other.schemes else None

    def _by_name(self, store: str, written: Written) -> Locator | Reason:
        if store in self.addresses:
            return self.addresses[store].parse(written)
        return (
            Reason.LOCATOR_TRAVERSAL
            if store == LOCAL and ".." in text_of(written).split("/")
            else not_configured(store)
        )

    def _by_scheme(self, scheme: str, written: Written) -> Locator | Reason:
        answers = [address.parse(written) for address in self.addresses.values() if scheme in address.schemes]
        if placed := [answer for answer in answers if isinstance(answer, Locator)]:
            return placed[0] if len(placed) == 1 else Reason.LOCATOR_AMBIGUOUS
        refusals = [answer for answer in answers if isinstance(answer, Reason)]
        if own := [reason for reason in refusals if reason not in _ELSEWHERE]:
            return own[0]
        usual, named = _usual_store(text_of(written)), written.store if isinstance(written, Declared) else ""
        if named and named not in self.addresses and (named == usual or named not in (LOCAL, S3)):
            # It may well lie in the store that its rule names.
            return self._by_name(named, written)
        if _is_in_azure(text_of(written)) and not any("wasbs" in each.schemes for each in self.addresses.values()):
            return Reason.STORE_NOT_CONFIGURED
        nearest = min(refusals, key=_ELSEWHERE.index, default=Reason.LOCATOR_OTHER_HOST)
        return self._by_name(usual, written) if usual and nearest is Reason.LOCATOR_OTHER_HOST else nearest

    def _by_look(self, text: str) -> Locator | Reason:
        """Plain text is a key if it starts with the prefix, and otherwise a path."""
        if S3 in self.addresses and text.startswith(self.prefix):
            return self._by_name(S3, text)
        placed = self._by_scheme("", text) if text.startswith("/") else self._by_name(LOCAL, text)
        refusal = self._refusal_as_key(text)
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


def not_configured(store: str) -> Reason:
    return {LOCAL: Reason.VOLUME_NOT_CONFIGURED, S3: Reason.S3_NOT_CONFIGURED}.get(store, Reason.STORE_NOT_CONFIGURED)


def _is_in_azure(text: str) -> bool:
    return bool((url := URL.fullmatch(text)) and AZURE.fullmatch(url[2].lower().rpartition("@")[2]))


def _usual_store(text: str) -> str | None:
    """Whose absence a path or a URL waits for, if no configured store takes it. Another site's URL waits for none."""
    if not (url := URL.fullmatch(text)):
        return LOCAL
    scheme, host = url[1].lower(), url[2].lower().partition(":")[0]
    return S3 if scheme == "s3" or (scheme in ("http", "https") and AMAZON.fullmatch(host)) else None
