"""What an owner's marker says."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple, Self

_FORMAT = 1


class Marker(NamedTuple):
    # A random id, which tells this store from another at the same path. A take-over keeps it.
    store: str
    # The owner, and its newest token with the time of that.
    database: str
    token: str
    at: str
    # What identifies the owner's other stores.
    siblings: list[str]

    @property
    def last_seen(self) -> str:
        return f"{datetime.fromisoformat(self.at).astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"

    def encode(self) -> bytes:
        return json.dumps({"format": _FORMAT, **self._asdict()}).encode() + b"\n"

    @classmethod
    def decode(cls, data: bytes) -> Self | None:
        """None if it is torn, or of a format that this release does not know."""
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            fields = json.loads(data)
            marker = cls(*(fields[name] for name in cls._fields))
            datetime.fromisoformat(marker.at)
            text = "".join([marker.store, marker.database, marker.token, *marker.siblings])
            if fields["format"] == _FORMAT and text.isprintable():
                return marker
        return None
