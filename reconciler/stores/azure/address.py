"""Where a container is, and which of its blobs a locator can mean."""

import re
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import parse_qs, unquote

from reconciler.reasons import Reason
from reconciler.stores.flat_names import loose_readings, read_url_path, refuse_name, with_tidied, without_default_port
from reconciler.stores.locators import AZURE, URL, Declared, Locator, Written, fingerprint, text_of

_WEB = ("http", "https")
# How a SAS can end. Text that a template has put after it would be lost with it, and leave the name of another blob.
_SAS_ENDING = re.compile(r"(?:^|&)(?:sig=[A-Za-z0-9+/]{43}=|s[a-z]+=(?:[a-z,]+|[\dTZ:-]+))\Z")
_DOTS_BEFORE_SLASH = re.compile(r"\.+(?=/|\Z)")
_MAX_CHARACTERS = 1024


@dataclass(frozen=True)
class ContainerAddress:
    name: str
    scheme: str
    host: str
    account: str
    container: str
    prefix: str
    schemes = (*_WEB, "wasb", "wasbs", "abfs", "abfss")

    @property
    def is_emulated(self) -> bool:
        """An emulator's URLs have the account in their path."""
        return not AZURE.fullmatch(self.host)

    @property
    def account_url(self) -> str:
        return f"{self.scheme}://{self.host}" + f"/{self.account}" * self.is_emulated

    @cached_property
    def place(self) -> str:
        """The same for every way to address this container."""
        return f"{self.container}@{self._account_host}"

    @property
    def bases(self) -> tuple[str, ...]:
        return ("", self.container, *[f"{self.account}/{self.container}"] * self.is_emulated)

    def parse(self, written: Written) -> Locator | Reason:
        text = text_of(written)
        if not (url := URL.fullmatch(text)):
            return self._refuse(text) or Locator(self.name, text, bare=True)
        name = self._name_in_url(*url.groups())
        if isinstance(name, Reason):
            return name
        if isinstance(written, Declared) and url[1].lower() not in _WEB:
            # Applications put the name after the host as it is.
            return self._refuse(name) or self.at(name)
        return read_url_path(self.name, _without_sas(name), self._refuse)

    def at(self, name: str) -> Locator:
        return Locator(self.name, name)

    def spell(self, path: str) -> str:
        return f"wasbs://{self.place}/{path}"

    def fingerprint(self, path: str) -> str:
        """No row's text can hold a NUL, so none is taken for a blob's name."""
        return fingerprint(f"azure\0{self.place}\0{path}")

    def names_meant(self, live: Written) -> set[str]:
        """Every name that a live locator can be read as. Generous, since a wrong guess only keeps a blob."""
        text = text_of(live)
        if url := URL.fullmatch(text):
            written = self._name_in_url(*url.groups())
            if written is Reason.LOCATOR_OTHER_HOST and url[1].lower() in self.schemes:
                # It may be a former account, a custom domain or a CDN in front of our container.
                written = url[3].removeprefix(f"{self.account}/").removeprefix(f"{self.container}/")
            names = set() if isinstance(written, Reason) else loose_readings(written)
        else:
            store = live.store if isinstance(live, Declared) else None
            names = with_tidied({text}) if store == self.name or (store == "" and text[:1] != "/") else set()
        return names | {_DOTS_BEFORE_SLASH.sub("", name) for name in names}

    def allows(self, name: str) -> bool:
        return self._refuse(name) is None

    @cached_property
    def _account_host(self) -> str:
        return _blob_host(self.host) or f"{self.account}.{self.host}"

    def _name_in_url(self, scheme: str, host: str, path: str) -> str | Reason:
        scheme = scheme.lower()
        if scheme in _WEB:
            host = without_default_port(scheme, host)
            if self.is_emulated and host == self.host:
                account, _, path = path.partition("/")
                host = f"{account}.{host}"
            container, _, path = path.partition("/")
        else:
            container, _, host = host.lower().rpartition("@")
        if scheme not in self.schemes or not self._is_our_account(host):
            return Reason.LOCATOR_OTHER_HOST
        return path if container.lower() == self.container else Reason.LOCATOR_OTHER_BUCKET

    def _is_our_account(self, host: str) -> bool:
        # MLflow takes only Azure's own hosts, also where an emulator serves the account.
        public = self.is_emulated and _blob_host(host) == f"{self.account}.blob.core.windows.net"
        return public or self._account_host in (host, _blob_host(host))

    def _refuse(self, name: str) -> Reason | None:
        if refusal := refuse_name(name, self.prefix):
            return refusal
        # Azure drops such dots, so that the name leads to the blob of another.
        return Reason.LOCATOR_MALFORMED if len(name) > _MAX_CHARACTERS or _DOTS_BEFORE_SLASH.search(name) else None


def _blob_host(host: str) -> str | None:
    parts = AZURE.fullmatch(host)
    return f"{parts[1]}{parts[2] or ''}.blob.{parts[3]}" if parts else None


def _without_sas(path: str) -> str:
    """Any other query stays, also one that names a single snapshot or version."""
    name, _, query = path.partition("?")
    keys = {key.lower() for key in parse_qs(query)}
    is_sas = "sig" in keys and keys.isdisjoint(("snapshot", "versionid")) and _SAS_ENDING.search(unquote(query))
    return name if is_sas and "?" not in query else path
