"""Whether a store is known to be the application's. Any other shows all that is looked for as absent."""

from typing import Protocol


class Trust(Protocol):
    """What all replicas remember about the stores, in the database. A name is a hash, and says nothing by itself."""

    async def has(self, name: str) -> bool: ...

    async def add(self, name: str) -> None: ...


class StoreTrust:
    """That of one store."""

    def __init__(self, name: str, stored: Trust) -> None:
        self.name = name
        self._stored = stored
        self._known = False

    async def holds(self) -> bool:
        if not self._known and await self._stored.has(self.name):
            self._known = True
        return self._known

    async def add(self) -> None:
        """Once something of ours has been seen there, or on an operator's word."""
        if not self._known:
            await self._stored.add(self.name)
            self._known = True
