"""The URL of a store that is reached over HTTP."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256

from yarl import URL


@dataclass(frozen=True)
class RestAddress:
    name: str
    # Its path is that of a gateway before the server, if there is one.
    base: URL
    options: Mapping[str, str]

    def fingerprint(self, text: str) -> str:
        place = (self.base.raw_host, self.base.port, self.base.raw_path.rstrip("/"), *self.options.values())
        return sha256("\0".join(map(str, (*place, text))).encode(errors="surrogateescape")).hexdigest()[:32]


def parse(name: str, url: str, defaults: Mapping[str, str]) -> RestAddress:
    """Reads `KIND+http://host`, with the options that have a default."""
    try:
        parsed = URL(url.partition("+")[2])
    except ValueError:
        raise ValueError("has no valid host and port") from None
    options = {option: parsed.query.get(option, default) for option, default in defaults.items()}
    for option, value in options.items():
        # No escape keeps a gateway from reading these as steps in the path.
        if value in (".", ".."):
            raise ValueError(f"must give the option {option} a name")
    return RestAddress(name, parsed.with_query(None), options)
