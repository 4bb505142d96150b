"""Where a bucket is, and which of its keys a locator can mean."""

import re
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

from reconciler.reasons import Reason
from reconciler.stores.flat_names import loose_readings, read_url_path, refuse_name, with_tidied, without_default_port
from reconciler.stores.locators import AMAZON, URL, Declared, Locator, Written, fingerprint, text_of

# A bare key is never decoded, and a name may hold a question mark; these can only be a URL's leftovers.
_S3_QUERY = re.compile(r"\?(?:versionId|X-Amz-[\w-]+|AWSAccessKeyId)=")
_MAX_KEY_BYTES = 1024


@dataclass(frozen=True)
class BucketAddress:
    name: str
    bucket: str
    prefix: str
    endpoint: str | None = None
    keeps_versions: bool = False
    # Whether only a look-up shows that an object is gone.
    confirm: bool = False
    # Of the AWS SDK.
    profile: str | None = None
    schemes = ("s3", "http", "https")

    @property
    def bases(self) -> tuple[str, ...]:
        path = urlsplit(self.endpoint or "").path
        return ("", self.bucket, path, f"{path}/{self.bucket}")

    def parse(self, written: Written) -> Locator | Reason:
        text, declared = text_of(written), isinstance(written, Declared)
        if not (url := URL.fullmatch(text)):
            if not declared and _S3_QUERY.search(text):
                return Reason.LOCATOR_QUERY
            return self._refuse_key(text) or Locator(self.name, text, bare=True)
        key = self._key_in_url(*url.groups())
        if isinstance(key, Reason):
            return key
        if declared and url[1].lower() == "s3":
            # Applications put the key after the bucket as it is.
            return self._refuse_key(key) or self.at(key)
        return read_url_path(self.name, key, self._refuse_key)

    def at(self, key: str) -> Locator:
        return Locator(self.name, key)

    def spell(self, path: str) -> str:
        return f"s3://{self.bucket}/{path}"

    def fingerprint(self, path: str) -> str:
        """No row's text can hold a NUL, so none is taken for a key's name."""
        return fingerprint(f"{self.bucket}\0{path}")

    def keys_named(self, live: Written) -> set[str]:
        """Every key that a live locator can be read as. Generous, since a wrong guess only keeps an object."""
        if isinstance(live, Declared):
            store, live = live.store, live.text
            url = URL.fullmatch(live)
            if not url or url[1].lower() == "s3":
                key = url[3] if url else live
                ours = url[2] == self.bucket if url else store == self.name or not (store or key.startswith("/"))
                return with_tidied({key}) if ours else set()
        if url := URL.fullmatch(live):
            written = self._key_in_url(*url.groups())
            if written is Reason.LOCATOR_OTHER_HOST:
                # It may be a former endpoint, or a CDN, in front of our bucket.
                written = url[3].removeprefix(f"{self.bucket}/")
            elif isinstance(written, Reason):
                return set()
            return loose_readings(written)
        keys = {live, live.removeprefix(f"{self.bucket}/")}
        if _S3_QUERY.search(live):
            keys.add(live.partition("?")[0])
        return with_tidied(keys)

    def allows(self, key: str) -> bool:
        return self._refuse_key(key) is None

    def _key_in_url(self, scheme: str, host: str, path: str) -> str | Reason:
        scheme = scheme.lower()
        if scheme not in self.schemes:
            return Reason.LOCATOR_OTHER_HOST
        bucket: str | None = host
        if scheme != "s3":
            host = without_default_port(scheme, host)
            if self._endpoint and (own := self._endpoint.fullmatch(f"{host}/{path}")):
                bucket, path = own.groups()
            elif amazon := AMAZON.fullmatch(host):
                bucket = amazon[1]
            else:
                return Reason.LOCATOR_OTHER_HOST
            if bucket is None:
                bucket, _, path = path.partition("/")
        return path if bucket == self.bucket else Reason.LOCATOR_OTHER_BUCKET

    @cached_property
    def _endpoint(self) -> re.Pattern[str] | None:
        url = URL.fullmatch(self.endpoint or "")
        if not url:
            return None
        base = f"{without_default_port(url[1], url[2])}/{url[3]}".rstrip("/")
        return re.compile(rf"(?:([^/]+)\.)?{re.escape(base)}/(.*)", re.DOTALL)

    def _refuse_key(self, key: str) -> Reason | None:
        if refusal := refuse_name(key, self.prefix):
            return refusal
        return Reason.LOCATOR_MALFORMED if len(key.encode()) > _MAX_KEY_BYTES else None
