"""The database URL, read as libpq and SQLAlchemy users write it, and put in terms that asyncpg honours."""

import configparser
import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import parse_qsl, quote, unquote, urlencode

from reconciler.errors import UsageError

_SETTING = "RECONCILER_DATABASE_URL"
_VARIABLES = {
    "host": "PGHOST",
    "hostaddr": "PGHOSTADDR",
    "port": "PGPORT",
    "connect_timeout": "PGCONNECT_TIMEOUT",
    "target_session_attrs": "PGTARGETSESSIONATTRS",
    "sslmode": "PGSSLMODE",
    "sslrootcert": "PGSSLROOTCERT",
    "sslcrl": "PGSSLCRL",
    "sslcert": "PGSSLCERT",
    "sslkey": "PGSSLKEY",
    "channel_binding": "PGCHANNELBINDING",
    "gssencmode": "PGGSSENCMODE",
    "gssdelegation": "PGGSSDELEGATION",
    "require_auth": "PGREQUIREAUTH",
    "requirepeer": "PGREQUIREPEER",
    "requiressl": "PGREQUIRESSL",
    "sslcertmode": "PGSSLCERTMODE",
    "sslcrldir": "PGSSLCRLDIR",
    "sslsni": "PGSSLSNI",
    "min_protocol_version": "PGMINPROTOCOLVERSION",
}
# What asyncpg cannot do, each with the values that demand nothing of it.
_UNSUPPORTED = {
    "channel_binding": ("disable", "prefer"),
    "gssencmode": ("disable", "prefer"),
    "gssdelegation": ("0",),
    "requiressl": ("0",),
    "sslcertmode": ("allow",),
    "sslsni": ("1",),
    "min_protocol_version": ("3.0",),
    "hostaddr": (),
    "require_auth": (),
    "requirepeer": (),
    "sslcrldir": (),
    "sslkeylogfile": (),
    "scram_client_key": (),
    "scram_server_key": (),
    "oauth_issuer": (),
    "oauth_client_id": (),
    "oauth_client_secret": (),
    "oauth_scope": (),
}
# These only tune other drivers, and asyncpg would send them to the server as settings.
_TUNING = ("tcp_user_timeout", "sslcompression", "prepare_threshold", "fallback_application_name", "load_balance_hosts")
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")


@dataclass(frozen=True, repr=False)
class DatabaseUrl:
    login: str
    hosts: str
    path: str
    options: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> Self:
        """urlsplit() would cut a raw password at its first / ? or #, and SQLAlchemy's users write those."""
        scheme, slashes, rest = text.partition("://")
        if slashes and scheme.lower().partition("+")[0] in ("postgres", "postgresql") and "\n" not in rest:
            # The login is as short as leaves a valid rest, so a password may hold any character, and so may an option.
            for at in (-1, *(n for n, character in enumerate(rest) if character == "@")):
                login = rest[: max(at, 0)].split(":", 1)
                place, _, query = rest[at + 1 :].partition("?")
                hosts, slash, database = place.partition("/")
                first_option, equals, _ = query.partition("=")
                if (
                    not {"/", "?"} & set(login[0])
                    and "@" not in place
                    and all(map(_is_address, hosts.split(",")))
                    and (not query or (equals and first_option.replace("_", "").isalnum()))
                ):
                    escaped = ":".join(quote(unquote(part), safe="") for part in login)
                    return cls(escaped, hosts, slash + database.partition("#")[0], _read_query(query))
        raise ValueError("must look like postgresql://user:password@host:5432/database")

    def __str__(self) -> str:
        return f"postgresql://{self.login}{'@' if self.login else ''}{self.hosts}{self.path}?{urlencode(self.options)}"


@dataclass(frozen=True, repr=False)
class Route:
    """Where to connect and how, once the URL, the service file and the PG* variables are combined."""

    dsn: str
    addresses: list[tuple[str | None, int | None]]
    connect_seconds: int | None
    session_attributes: str | None
    tls_files: dict[str, str]
    # What errors call the URL.
    setting: str

    @classmethod
    def of(cls, dsn: str | None, setting: str = _SETTING, variables: Mapping[str, str] = os.environ) -> Self:
        try:
            url = DatabaseUrl.parse(dsn or "postgresql://")
        except ValueError as error:
            raise UsageError(f"{setting}: {error}") from None
        given = _read_service(url.options.get("service") or variables.get("PGSERVICE"), setting) | url.options
        options = _Options(given, setting, variables)
        options.settle_tls()
        options.refuse_unsupported()
        addresses = options.addresses(url.hosts)
        seconds = options.connect_seconds()
        attributes = options.values.get("target_session_attrs")
        files = ("sslrootcert", "sslcrl", "sslcert", "sslkey") if options.values.get("sslmode") != "disable" else ()
        ours = ("service", "host", "port", "connect_timeout", "target_session_attrs", *_UNSUPPORTED, *_TUNING)
        rest = {
            name: value
            for name, value in options.values.items()
            if not (name in ours or name.startswith("keepalives") or name.endswith("statement_cache_size"))
        }
        tls_files = {name: rest[name] for name in files if name in rest}
        return cls(str(replace(url, hosts="", options=rest)), addresses, seconds, attributes, tls_files, setting)


class _Options:
    def __init__(self, given: dict[str, str], setting: str, variables: Mapping[str, str]) -> None:
        self._setting = setting
        self._given = given
        self.values = {name: value for name, variable in _VARIABLES.items() if (value := variables.get(variable))}
        self.values |= given

    def _refusal(self, name: str, why: str) -> UsageError:
        return UsageError(f"{self._setting if name in self._given else _VARIABLES[name]}: {name} {why}")

    def settle_tls(self) -> None:
        mode = self.values.get("sslmode", "").replace("_", "-")
        if mode and mode not in _SSL_MODES:
            raise self._refusal("sslmode", f"must be one of {', '.join(_SSL_MODES)}")
        if self.values.get("sslrootcert") == "system":
            if mode not in ("", "verify-full"):
                raise self._refusal("sslrootcert", "may be `system` only with sslmode=verify-full")
            if not (bundle := ssl.get_default_verify_paths().cafile):
                raise self._refusal("sslrootcert", "is `system`, but there is no such bundle here: name a file")
            self.values |= {"sslrootcert": bundle, "sslmode": "verify-full"}
        elif mode != "disable":
            # asyncpg passes over these two unless it is told to verify.
            for name in self.values.keys() & {"sslrootcert", "sslcrl"}:
                if mode in ("allow", "prefer"):
                    raise self._refusal(name, f"has no effect with sslmode={mode}: use verify-ca or verify-full")
                self.values["sslmode"] = "verify-full" if mode == "verify-full" else "verify-ca"
        if self.values.get("requiressl") == "1" and self.values.setdefault("sslmode", "require") in _SSL_MODES[3:]:
            del self.values["requiressl"]

    def refuse_unsupported(self) -> None:
        for name, harmless in _UNSUPPORTED.items():
            if name in self.values and self.values[name] not in harmless:
                remedy = "remove it" + (f", or set it to {' or '.join(harmless)}" if harmless else "")
                raise self._refusal(name, f"cannot be honoured by this program's driver: {remedy}")

    def connect_seconds(self) -> int | None:
        """To libpq, zero or less means no limit. Here it means the usual one."""
        try:
            return max(int(float(self.values.get("connect_timeout", 0))), 0) or None
        except (ValueError, OverflowError):
            raise self._refusal("connect_timeout", "must be a number of seconds") from None

    def addresses(self, in_url: str) -> list[tuple[str | None, int | None]]:
        hosts = [_split_address(each) for each in (in_url or self.values.get("host", "")).split(",")]
        ports = self.values.get("port", "").split(",")
        if len(ports) not in (1, len(hosts)):
            raise self._refusal("port", "must be one port, or one for each host")
        addresses = []
        for n, (host, own_port) in enumerate(hosts):
            port = own_port or ports[n % len(ports)].strip()
            if port and not (port.isdecimal() and 0 < int(port) < 65_536):
                raise UsageError(f"{self._setting} (or PGPORT): a port must be a number from 1 to 65535")
            addresses.append(((unquote(host) if in_url else host) or None, int(port) if port else None))
        return addresses


def _split_address(address: str) -> tuple[str, str]:
    if address.startswith("["):
        host, _, port = address[1:].partition("]")
        return host, port.removeprefix(":")
    if address.startswith("/") or address.count(":") > 1:
        return address, ""
    host, _, port = address.partition(":")
    return host, port


def _is_address(address: str) -> bool:
    _, colon, port = (address.rpartition("]")[2] if address.startswith("[") else address).partition(":")
    return not colon or (port.isdecimal() and len(port) <= 5)


def _read_query(query: str) -> dict[str, str]:
    options: dict[str, str] = {}
    for name, value in parse_qsl(query):
        # SQLAlchemy spells several hosts as host=a:5432&host=b:5432.
        joined = f"{options[name]},{value}" if name == "host" and name in options else value
        options["sslmode" if name == "ssl" else name] = joined
    return options


def _read_service(name: str | None, setting: str) -> dict[str, str]:
    if not name:
        return {}
    services = configparser.ConfigParser(interpolation=None)
    try:
        services.read(os.environ.get("PGSERVICEFILE") or os.path.expanduser("~/.pg_service.conf"))
        return {option: value for option, value in services.items(name) if value}
    except (configparser.Error, UnicodeError):
        raise UsageError(
            f"{setting} (or PGSERVICE): the service cannot be read from PGSERVICEFILE or ~/.pg_service.conf"
        ) from None
