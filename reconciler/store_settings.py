"""The stores that RECONCILER_STORE_<NAME>_URL and _KEY declare. No error here shows a value, which may be a secret."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from pydantic import SecretStr

from reconciler.errors import UsageError
from reconciler.postgres.url import DatabaseUrl
from reconciler.setting_names import PREFIX, SHORT, STORE_VARIABLE, store_variable
from reconciler.stores.schemes import SCHEMES, Scheme, scheme_of

NAME = re.compile(r"[a-z0-9]{1,32}")
# Metrics and messages list these beside the stores.
RESERVED = ("journal", "database")
EMBEDDED_CHROMA = (
    "Embedded Chroma cannot be changed from a second process. Stop the application, serve its folder with `chroma run "
    "--path FOLDER`, and point both the application and this setting at that server, as in chroma+http://host:8000."
)
QUOTES = tuple("\"'`\u2018\u2019\u201c\u201d\u201e")
IN_QUOTES = "is in quotation marks, which became part of the value: remove them"

_SECRET_OPTION = re.compile(r"key|secret|token|passw|credential|^sig", re.IGNORECASE)


@dataclass(frozen=True)
class StoreSetting:
    name: str
    # The variable that declares it.
    setting: str
    # That of a database may hold a password.
    url: str = field(repr=False)
    key: SecretStr | None = None

    @property
    def scheme(self) -> Scheme:
        return scheme_of(self.url)


def read_stores(variables: Mapping[str, str]) -> dict[str, StoreSetting]:
    """Sorted by name. Raises UsageError."""
    given: dict[tuple[str, str], str] = {}
    for variable, value in sorted(variables.items()):
        if (match := STORE_VARIABLE.fullmatch(variable)) and (value := value.strip()):
            name, part = match[1].lower(), match[2].upper()
            _check_name(variable, name, part)
            if given.setdefault((name, part), value) != value:
                raise UsageError(f"{store_variable(name, part)} is set twice, in different letter cases: remove one")
    stores = {}
    for name in sorted({name for name, _ in given}):
        setting, key = store_variable(name), given.get((name, "KEY"))
        if not (text := given.get((name, "URL"))):
            instead = f", in place of {SHORT[name]}" if name in SHORT else ""
            raise UsageError(f"{store_variable(name, 'KEY')} is the key of no store: set {setting}{instead}")
        try:
            url = _clean_url(name, text)
        except ValueError as error:
            raise UsageError(f"{setting}: {error}") from None
        if key and (fault := _fault_of_key(url, key)):
            raise UsageError(f"{store_variable(name, 'KEY')}: {fault}")
        stores[name] = StoreSetting(name, setting, url, SecretStr(key) if key else None)
    return stores


def clean_root(path: str) -> str:
    if (root := "/" + os.path.abspath(path).lstrip("/")) == "/":
        raise ValueError("must be the upload folder, not the whole file system")
    return root


def clean_bucket(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,255}", name):
        raise ValueError("must be the name of a bucket, with no path")
    return name


def clean_prefix(text: str) -> str:
    if text == "/":
        return ""
    folder = text.strip("/")
    if {"", ".", ".."} & set(folder.split("/")):
        raise ValueError("must be a folder inside the bucket, such as uploads/")
    return folder + "/"


def clean_endpoint(text: str) -> str:
    url = re.fullmatch(r"https?://(?:\[[\da-f:]+\]|[\w.-]+)(?::(\d+))?(?:/[^?#\s]*)?", text, re.IGNORECASE)
    if not url or int(url[1] or 0) > 65_535:
        raise ValueError("must look like https://host:9000, with no credentials in it")
    return urlsplit(text).geturl().rstrip("/")


def folder_url(path: str) -> str:
    return f"file://{quote(path, errors='surrogateescape')}"


def bucket_url(place: str, options: Mapping[str, str]) -> str:
    return f"s3://{quote(place, errors='surrogateescape')}?{urlencode(options)}"


def _check_name(variable: str, name: str, part: str) -> None:
    shown = variable if variable.isprintable() else ascii(variable)
    if not NAME.fullmatch(name):
        meant = re.sub("_(api|access|secret|account)(?=_|$)|[^a-z0-9]", "", name)[:32] or "<NAME>"
        raise UsageError(
            f"{shown}: a store's name is up to 32 letters and digits. Did you mean {store_variable(meant, part)}?"
        )
    if name in RESERVED:
        own = f"{PREFIX}DATABASE_URL" if name == "database" else f"{PREFIX}JOURNAL"
        raise UsageError(f"{shown}: the name {name} stands for {own}, so give the store another")


def _clean_url(name: str, text: str) -> str:
    if text.startswith(QUOTES):
        raise ValueError(IN_QUOTES)
    typed, slashes, rest = text.partition("://")
    scheme = re.sub(r"^postgres(ql)?(\+\w+)?$", "postgresql", typed.lower())
    if re.match(r"chroma[\w+]*:(///|//[.~]|/?[^/])", text, re.IGNORECASE) or scheme == "chroma+file":
        raise ValueError(f"is a path. {EMBEDDED_CHROMA}")
    if not slashes and text.startswith(("/", ".", "~")):
        raise ValueError(f"is a path, and a volume is written as file:///srv/media. {EMBEDDED_CHROMA}")
    if not slashes or scheme not in SCHEMES:
        kin = [each for each in SCHEMES if scheme in each.split("+")]
        meant = (kin or get_close_matches(scheme, SCHEMES, n=1)) if slashes else []
        choices = f"did you mean {_either(f'{each}://' for each in meant)}?"
        raise ValueError(f"has no known scheme: {choices if meant else f'it can be {_either(SCHEMES)}'}")
    known = SCHEMES[scheme]
    if name in SHORT and known.kind != name:
        own = next(each.example for each in SCHEMES.values() if each.kind == name)
        raise ValueError(f"the name {name} is only for a store like {own}, so give this one another")
    if known.options is None:
        return str(DatabaseUrl.parse(text))
    place, _, query = rest.partition("?")
    host, _, path = place.partition("/")
    options = _read_options(name, query, known.options)
    if "@" in host or (":" in host and "@" in rest) or "@" in options.get("endpoint", ""):
        raise _secret_in_url(name)
    if "#" in rest or not rest.isprintable():
        raise ValueError("has a # or a control character. In a name, write # as %23")
    if scheme == "file":
        return _volume(host, unquote(path, errors="surrogateescape"))
    if scheme == "s3":
        return _bucket(host, unquote(path, errors="surrogateescape"), options)
    with suppress(ValueError):
        if (parts := urlsplit(text)).hostname and parts.port != 0 and " " not in host:
            return f"{scheme}://{rest}"
    raise ValueError(f"must look like {known.example}")


def _read_options(name: str, query: str, known: Collection[str]) -> dict[str, str]:
    options = dict(pairs := parse_qsl(query, keep_blank_values=True))
    if any(_SECRET_OPTION.search(option) for option in options):
        raise _secret_in_url(name)
    for option, value in pairs:
        if option not in known:
            # Anything else may be a piece of a secret.
            shown = f"the option {option}" if value and re.fullmatch(r"[A-Za-z_-]{1,24}", option) else "an option"
            meant = get_close_matches(option.lower(), known, n=1)
            choices = f"did you mean {meant[0]}?" if meant else f"it takes {_either(known) or 'none'}"
            raise ValueError(f"has {shown}, which is not known: {choices}")
        if not value or value != options[option]:
            raise ValueError(f"must give the option {option} one value")
    return options


def _volume(host: str, path: str) -> str:
    if host not in ("", "localhost") or "\0" in path:
        raise ValueError("must be an absolute path after file://, so with three slashes, as in file:///srv/media")
    return folder_url(clean_root(f"/{path}"))


def _bucket(bucket: str, path: str, options: dict[str, str]) -> str:
    for option, values in (("versions", ("erase", "keep")), ("confirm", ("true", "false"))):
        if option in options:
            options[option] = options[option].lower()
            if options[option] not in values:
                raise ValueError(f"the option {option} must be {_either(values)}")
    if "endpoint" in options:
        try:
            options["endpoint"] = clean_endpoint(options["endpoint"])
        except ValueError as error:
            raise ValueError(f"the option endpoint {error}") from None
    try:
        return bucket_url(f"{clean_bucket(bucket)}/{clean_prefix(path or '/')}", options)
    except ValueError:
        raise ValueError("must look like s3://bucket/prefix/, with no empty, `.` or `..` folder") from None


def _fault_of_key(url: str, key: str) -> str | None:
    kind = scheme_of(url).kind
    if key.startswith(QUOTES) and key.endswith(QUOTES):
        return IN_QUOTES
    if not key.isprintable():
        return "has a line break or another control character in it"
    if kind == "local":
        return "a volume takes no key, so remove it"
    if kind == "s3" and not re.fullmatch(r"[^:\s]+:\S+", key):
        return "for S3 it must be ACCESS_KEY_ID:SECRET_ACCESS_KEY. Without it, the AWS SDK finds the credentials"
    if kind == "postgresql" and (
        (parsed := DatabaseUrl.parse(url)).login.partition(":")[2] or "password" in parsed.options
    ):
        return "the store's URL has a password too, so remove one of them"
    return None


def _secret_in_url(name: str) -> ValueError:
    return ValueError(f"must hold no login or secret: put the store's key in {store_variable(name, 'KEY')}")


def _either(choices: Iterable[str]) -> str:
    *first, last = [*choices] or [""]
    return f"{', '.join(first)} or {last}" if first else last
