"""The names of settings, and variables that only look like one. Those would leave a default in force unseen."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

PREFIX = "RECONCILER_"
STORE_VARIABLE = re.compile(rf"{PREFIX}STORE_(.*)_(URL|KEY)", re.IGNORECASE | re.DOTALL)
# The stores that also have settings of their own.
SHORT = {"local": f"{PREFIX}LOCAL_ROOT", "s3": f"{PREFIX}S3_BUCKET"}
ANY_STORE = f"{SHORT['local']}, {SHORT['s3']} or {PREFIX}STORE_<NAME>_URL"

_NEAR = 0.8
# One letter is missing, added, changed or moved, in a name of 18 or more.
_ONE_SLIP = 0.94
_PARTS = {"URL": "URL", "KEY": "KEY", "APIKEY": "KEY", "TOKEN": "KEY", "SECRET": "KEY", "PASSWORD": "KEY"}
# Kubernetes gives a pod such variables for each Service, and ours is called `reconciler`.
_SERVICE_LINK = re.compile(r"\w+_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?)")


def store_variable(name: str, part: str = "URL") -> str:
    return f"{PREFIX}STORE_{name.upper()}_{part}"


def naming(setting: str, remedy: str) -> str:
    """A remedy that is written for any store, for the one that this variable declares."""
    either = rf"(?:`({PREFIX}\w+)` or )?`{PREFIX}STORE_<NAME>_URL`"
    if not (named := STORE_VARIABLE.fullmatch(setting)):
        return re.sub(either, lambda found: found[1] or setting, remedy)
    return re.sub(either, setting, remedy).replace("<NAME>", named[1])


def is_service_link(name: str, value: str) -> bool:
    address = name.upper().endswith("_PORT") and value.startswith(("tcp://", "udp://", "sctp://"))
    return address or bool(_SERVICE_LINK.fullmatch(name))


def strays(environment: Mapping[str, str], fields: Iterable[str]) -> dict[str, str | None]:
    """Each variable that seems meant for us and is no setting, with the setting that it resembles, if any."""
    known = [field.upper() for field in fields]
    given = {name: value for name, value in environment.items() if value.strip() and not is_service_link(name, value)}
    unset = {each: each for each in known if PREFIX + each not in map(str.upper, given)}
    # People also leave out a name's last word.
    unset |= {each.rpartition("_")[0]: each for each in unset if "_" in each} | unset
    found: dict[str, str | None] = {}
    for name in sorted(given):
        if name.upper() in (PREFIX + each for each in known) or STORE_VARIABLE.fullmatch(name):
            continue
        first, *rest = re.findall(r"[^\W_]+", name.upper()) or [""]
        meant = get_close_matches("_".join([first, *rest]), [PREFIX + each for each in known], cutoff=_ONE_SLIP)
        if not meant and get_close_matches(first, [PREFIX.rstrip("_")], cutoff=_NEAR):
            # A looser likeness counts only for a setting that is missing: DATABASE_USER may stand beside DATABASE_URL.
            typed = "_".join(rest).replace("DB_", "DATABASE_")
            meant = [PREFIX + unset[each] for each in get_close_matches(typed, unset, cutoff=_NEAR)]
            meant = meant or _store_variable_like(rest)
        if meant or name.upper().startswith(PREFIX):
            found[name if name.isprintable() else ascii(name)] = meant[0] if meant else None
    return found


def _store_variable_like(words: list[str]) -> list[str]:
    """From the words after the prefix."""
    first, *rest = words or [""]
    parts = get_close_matches(rest[-1], _PARTS, n=1, cutoff=0.66) if rest else []
    if first != "STORE" and not (parts and get_close_matches(first, ["STORE"], cutoff=_NEAR)):
        return []
    name = rest[0] if len(rest) > bool(parts) else "<NAME>"
    return [store_variable(name, _PARTS[parts[0]] if parts else "URL")]
