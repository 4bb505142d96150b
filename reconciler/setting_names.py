"""Variables that look like our settings and are not. A mistyped one would leave a default in force unseen."""

import re
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher, get_close_matches

PREFIX = "RECONCILER_"

_NEAR = 0.8
# Kubernetes gives a pod such variables for each Service, and ours is called `reconciler`.
_SERVICE_LINK = re.compile(r"\w+_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?)")


def is_service_link(name: str, value: str) -> bool:
    address = name.upper().endswith("_PORT") and value.startswith(("tcp://", "udp://", "sctp://"))
    return address or bool(_SERVICE_LINK.fullmatch(name))


def strays(environment: Mapping[str, str], fields: Iterable[str]) -> dict[str, str | None]:
    """Each variable that seems meant for us and is no setting, with the setting that it resembles, if any."""
    known = [field.upper() for field in fields]
    given = {name: value for name, value in environment.items() if value.strip() and not is_service_link(name, value)}
    unset = [name for name in known if PREFIX + name not in map(str.upper, given)]
    found: dict[str, str | None] = {}
    for name in sorted(given):
        if name.upper() in (PREFIX + each for each in known):
            continue
        words = re.findall(r"[^\W_]+", name.upper())
        meant = [each for each in known if _one_slip("_".join(words), PREFIX + each)]
        if not meant and words and get_close_matches(words[0], [PREFIX.rstrip("_")], cutoff=_NEAR):
            rest = "_".join(words[1:])
            # A looser likeness counts only for a setting that is missing: DATABASE_USER may stand beside DATABASE_URL.
            meant = [each for each in known if _one_slip(rest, each)] or _resembling(rest, unset)
        if meant or name.upper().startswith(PREFIX):
            found[name if name.isprintable() else ascii(name)] = PREFIX + meant[0] if meant else None
    return found


def _one_slip(typed: str, name: str) -> bool:
    """Whether at most one letter is missing, added, changed or moved."""
    if abs(len(typed) - len(name)) > 1:
        return False
    shared = sum(block.size for block in SequenceMatcher(None, typed, name).get_matching_blocks())
    return max(len(typed), len(name)) - shared <= 1


def _resembling(typed: str, names: list[str]) -> list[str]:
    typed = typed.replace("DB_", "DATABASE_")
    return get_close_matches(typed, names, cutoff=_NEAR) or [
        name
        for name in names
        if name.startswith(f"{typed}_") or name == f"S3_{typed}" or set(name.split("_")) <= set(typed.split("_"))
    ]
