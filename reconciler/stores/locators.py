"""A locator as a row has it, and as it is once its store is known."""

import re
from hashlib import sha256
from typing import NamedTuple

from reconciler.reasons import Reason

# The scheme, the host and the rest.
URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://([^/?]*)/?(.*)", re.DOTALL)
# A host of Amazon S3, with the bucket if the host names it.
AMAZON = re.compile(r"(?:(.+)\.)?s3(?:[.-][a-z0-9-]+){0,3}\.amazonaws\.com(?:\.cn)?")
# A host of Azure's blobs: the account, its zone if it has one, and the cloud's domain. `dfs` has the same blobs.
AZURE = re.compile(r"([a-z0-9]+)(?:\.privatelink|(\.z\d+))?\.(?:blob|dfs)\.((?:core|storage)\..+|localhost(?::\d+)?)")


class Locator(NamedTuple):
    """An object is its store's name and its path there. The other fields say what else the row may have meant."""

    store: str
    path: str
    # The other readings of a URL. Such a path is deleted only if it was seen.
    others: tuple[str, ...] = ()
    # Why the likeliest reading is refused. It applies if the store has nothing that speaks for another.
    refusal: Reason | None = None
    # The locator does not spell out the address of its bucket.
    bare: bool = False
    # It stands for every object whose path starts with `path`.
    is_prefix: bool = False

    @property
    def readings(self) -> tuple[str, ...]:
        return (self.path, *self.others)

    def at(self, path: str) -> "Locator":
        """Exactly that object of the same store."""
        return Locator(self.store, path)


class Declared(NamedTuple):
    """A locator that a model's rule rendered. `store` names the store of a relative one, or is empty."""

    text: str
    store: str
    is_prefix: bool = False


# A locator as a row has it. Plain text comes with no store, so its look decides between `local` and `s3`.
Written = str | Declared


def as_written(text: str, store: str | None, is_prefix: bool = False) -> Written:
    return text if store is None else Declared(text, store, is_prefix)


def text_of(locator: Written) -> str:
    return locator if isinstance(locator, str) else locator.text


def fingerprint(name: str) -> str:
    """What proofs know an object by. They are stored, so the name that a kind gives an object must never change."""
    return sha256(name.encode(errors="surrogateescape")).hexdigest()[:32]
