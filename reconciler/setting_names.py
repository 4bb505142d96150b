"""Variables that look like our settings and are not. A mistyped one would leave a default in force unseen."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

PREFIX = "RECONCILER_"

_NEAR = 0.8
# One letter is missing, added, changed or moved, in a name of 18 or more.
_ONE_SLIP = 0.94
# Kubernetes gives a pod such variables for each Service, and ours is called `reconciler`.
_SERVICE_LINK = re.compile(r"\w+_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?)")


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
        if name.upper() in (PREFIX + each for each in known):
            continue
        first, *rest = re.findall(r"[^\W_]+", name.upper()) or [""]
        meant = get_close_matches("_".join([first, *rest]), [PREFIX + each for each in known], cutoff=_ONE_SLIP)
        if not meant and get_close_matches(first, [PREFIX.rstrip("_")], cutoff=_NEAR):
            # A looser likeness counts only for a setting that is missing: DATABASE_USER may stand beside DATABASE_URL.
            typed = "_".join(rest).replace("DB_", "DATABASE_")
            meant = [PREFIX + unset[each] for each in get_close_matches(typed, unset, cutoff=_NEAR)]
        if meant or name.upper().startswith(PREFIX):
            found[name if name.isprintable() else ascii(name)] = meant[0] if meant else None
    return found
