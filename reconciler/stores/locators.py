"""The one reading of a locator. Pure: nothing here touches a store."""

import posixpath
import re
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import unquote

from reconciler.reasons import Reason
from reconciler.settings import Settings

MARKER = ".reconciler-volume"
# What the name of an installation's marker in a store starts with.
OWNER_MARKER = ".reconciler-owner"

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://([^/?]*)/?(.*)", re.DOTALL)
_AMAZON = re.compile(r"(?:(.+)\.)?s3(?:[.-][a-z0-9-]+){0,3}\.amazonaws\.com(?:\.cn)?")
# A bare key is never decoded, and a name may hold a question mark; these can only be a URL's leftovers.
_S3_QUERY = re.compile(r"\?(?:versionId|X-Amz-[\w-]+|AWSAccessKeyId)=")
_MAX_KEY_BYTES = 1024
# The database cuts a longer locator short, and what is left of it could name another object.
_MAX_CHARACTERS = 8192


class LocalPath(NamedTuple):
    """A path below the root.

    `without_folder` is set when the locator could also be an S3 key. It applies if the path's first folder does not
    exist, which a replay cannot change because folders are never removed.
    """

    path: str
    without_folder: Reason | None = None


class S3Key(NamedTuple):
    """An object is its key alone. The other fields say what else a locator may mean."""

    key: str
    # The other readings of a URL. Such a key is deleted only if it was seen.
    others: tuple[str, ...] = ()
    # Why the decoded reading is refused. It applies if no other reading exists.
    refusal: Reason | None = None
    # The locator does not name its bucket.
    bare: bool = False

    @property
    def path(self) -> str:
        return self.key

    @property
    def readings(self) -> tuple[str, ...]:
        return (self.key, *self.others)


Locator = LocalPath | S3Key


class Declared(NamedTuple):
    """A locator that a model's rule rendered. `store` is where a relative one lies: "local", "s3" or empty."""

    text: str
    store: str


# A locator as a row has it. Plain text is read as Nodease reads `documents.file_path`.
Written = str | Declared


def as_written(text: str, store: str | None) -> Written:
    return text if store is None else Declared(text, store)


def text_of(locator: Written) -> str:
    return locator if isinstance(locator, str) else locator.text


@dataclass(frozen=True)
class LocatorParser:
    """Where objects may be deleted."""

    root: str | None
    bucket: str | None
    prefix: str
    endpoint: str | None = None

    @classmethod
    def of(cls, settings: Settings) -> "LocatorParser":
        return cls(settings.local_root, settings.s3_bucket, settings.s3_prefix, settings.s3_endpoint_url)

    def parse(self, file_path: Written | None) -> Locator | Reason | None:
        """None for a document without an object; a reason for one that cannot or must not be touched."""
        if not file_path:
            return None
        if len(text_of(file_path)) > _MAX_CHARACTERS:
            return Reason.LOCATOR_MALFORMED
        if isinstance(file_path, Declared):
            return self._parse_declared(*file_path)
        if url := _URL.fullmatch(file_path):
            return self._parse_url(*url.groups())
        if self.bucket and file_path.startswith(self.prefix):
            if _S3_QUERY.search(file_path):
                return Reason.LOCATOR_QUERY
            return self._refuse_key(file_path) or S3Key(file_path, bare=True)
        return self._parse_path(file_path)

    def may_be_path(self, locator: Written) -> bool:
        """For a live locator. One that we would refuse to delete by may still be one that the host reads a file by."""
        if isinstance(locator, str):
            return not isinstance(self.parse(locator), S3Key)
        return locator.store != "s3" or locator.text.startswith("/")

    def keys_named(self, file_path: Written) -> set[str]:
        """Every key that a live locator can be read as. Generous, since a wrong guess only keeps an object."""
        if isinstance(file_path, Declared):
            file_path, store = file_path
            url = _URL.fullmatch(file_path)
            if not url or url[1].lower() == "s3":
                key = url[3] if url else file_path
                ours = url[2] == self.bucket if url else store == "s3" or not (store or key.startswith("/"))
                return {key, posixpath.normpath(key).lstrip("/")} if ours else set()
        if url := _URL.fullmatch(file_path):
            written = self._key_in_url(*url.groups())
            if written is Reason.LOCATOR_OTHER_HOST:
                # It may be a former endpoint, or a CDN, in front of our bucket.
                written = url[3].removeprefix(f"{self.bucket}/")
            elif isinstance(written, Reason):
                return set()
        else:
            written = file_path
        keys = {written} if url else {written, written.removeprefix(f"{self.bucket}/")}
        if url or _S3_QUERY.search(written):
            keys.add(written.partition("?")[0])
        if url:
            keys |= {key.partition("#")[0] for key in keys}
            keys = {reading for key in keys for reading in _readings(key)}
        return keys | {posixpath.normpath(key).lstrip("/") for key in keys}

    def fingerprint(self, found: Locator) -> str:
        """A hash that stands for one object. No row's text can hold a NUL, so none is taken for a key's name."""
        name = f"{self.root}/{found.path}" if isinstance(found, LocalPath) else f"{self.bucket}\0{found.key}"
        return sha256(name.encode(errors="surrogateescape")).hexdigest()[:32]

    def allows(self, key: str) -> bool:
        return self._refuse_key(key) is None

    def _parse_declared(self, text: str, store: str) -> Locator | Reason:
        url = _URL.fullmatch(text)
        if url and url[1].lower() == "s3":
            # Applications put the key after the bucket as it is.
            key = self._key_in_url(*url.groups())
            return key if isinstance(key, Reason) else self._refuse_key(key) or S3Key(key)
        if url:
            return self._parse_url(*url.groups())
        if text.startswith("/") or store == "local":
            return self._parse_path(text if text.startswith("/") else f"{self.root or ''}/{text}")
        if not store:
            return Reason.LOCATOR_RELATIVE
        return (self._refuse_key(text) or S3Key(text, bare=True)) if self.bucket else Reason.S3_NOT_CONFIGURED

    def _parse_url(self, scheme: str, host: str, path: str) -> S3Key | Reason:
        key = self._key_in_url(scheme, host, path)
        if isinstance(key, Reason):
            return key
        if "?" in key:
            return Reason.LOCATOR_QUERY
        readings = _readings(key)
        refusal = self._refuse_key(readings[0])
        if allowed := [reading for reading in readings if self.allows(reading)]:
            return S3Key(allowed[0], tuple(allowed[1:]), refusal)
        return refusal or Reason.LOCATOR_MALFORMED

    def _key_in_url(self, scheme: str, host: str, path: str) -> str | Reason:
        scheme = scheme.lower()
        if scheme not in ("s3", "http", "https"):
            return Reason.LOCATOR_OTHER_HOST
        if not self.bucket:
            return Reason.S3_NOT_CONFIGURED
        bucket: str | None = host
        if scheme != "s3":
            host = _without_default_port(scheme, host)
            if self._endpoint and (own := self._endpoint.fullmatch(f"{host}/{path}")):
                bucket, path = own.groups()
            elif amazon := _AMAZON.fullmatch(host):
                bucket = amazon[1]
            else:
                return Reason.LOCATOR_OTHER_HOST
            if bucket is None:
                bucket, _, path = path.partition("/")
        return path if bucket == self.bucket else Reason.LOCATOR_OTHER_BUCKET

    @cached_property
    def _endpoint(self) -> re.Pattern[str] | None:
        url = _URL.fullmatch(self.endpoint or "")
        if not url:
            return None
        base = f"{_without_default_port(url[1], url[2])}/{url[3]}".rstrip("/")
        return re.compile(rf"(?:([^/]+)\.)?{re.escape(base)}/(.*)", re.DOTALL)

    def _refuse_key(self, key: str) -> Reason | None:
        segments = key.split("/")
        if ".." in segments:
            return Reason.LOCATOR_TRAVERSAL
        if key in ("", self.prefix, self.prefix[:-1]) or _is_owner_marker(segments[-1]):
            return Reason.LOCATOR_IS_ROOT
        if not key.startswith(self.prefix):
            return Reason.LOCATOR_OUTSIDE_PREFIX
        if not segments[-1]:
            return Reason.OBJECT_NOT_A_FILE
        # Some stores and proxies tidy such a key into another one.
        if "" in segments or "." in segments or "\0" in key or len(key.encode()) > _MAX_KEY_BYTES:
            return Reason.LOCATOR_MALFORMED
        return None

    def _parse_path(self, file_path: str) -> LocalPath | Reason:
        segments = [segment for segment in file_path.split("/") if segment not in ("", ".")]
        if ".." in segments:
            return Reason.LOCATOR_TRAVERSAL
        absolute = file_path.startswith("/")
        without_folder = None
        if not absolute and len(segments) > 1:
            if self.bucket:
                without_folder = Reason.LOCATOR_OUTSIDE_PREFIX
            elif file_path.startswith(self.prefix):
                without_folder = Reason.S3_NOT_CONFIGURED
        elif self.bucket and file_path.replace("\\", "/").startswith(self.prefix):
            without_folder = Reason.LOCATOR_OUTSIDE_PREFIX
        if not self.root:
            return without_folder or Reason.VOLUME_NOT_CONFIGURED
        if absolute:
            root = self.root.split("/")[1:]
            if segments[: len(root)] != root:
                return Reason.LOCATOR_OUTSIDE_ROOT
            segments = segments[len(root) :]
        if segments in ([], [MARKER]) or _is_owner_marker(segments[-1]):
            return Reason.LOCATOR_IS_ROOT
        if file_path.endswith(("/", "/.")):
            return Reason.OBJECT_NOT_A_FILE
        return LocalPath("/".join(segments), without_folder)


def _is_owner_marker(name: str) -> bool:
    """Some file systems ignore the case of letters."""
    return name.lower().startswith(OWNER_MARKER)


def _readings(written: str) -> list[str]:
    """A URL's key decoded, as written (old URLs were never encoded), and as Amazon's console writes a space."""
    spaced = written.replace("+", " ")
    try:
        readings = [unquote(written, errors="strict"), written, unquote(spaced, errors="strict")]
    except UnicodeDecodeError:
        readings = [written, spaced]
    return list(dict.fromkeys(readings))


def _without_default_port(scheme: str, host: str) -> str:
    return host.lower().removesuffix(":443" if scheme == "https" else ":80")
