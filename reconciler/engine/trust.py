"""The stores that are known to be the host's. It is asked seldom, so each question has a connection of its own."""

from dataclasses import dataclass

from reconciler.postgres.connection import DatabaseError, connect
from reconciler.settings import Settings

_NO_SCHEMA = "3F000"


@dataclass
class StoredTrust:
    settings: Settings

    async def has(self, name: str) -> bool:
        try:
            return bool(await self._call("store_is_trusted", name))
        except DatabaseError as error:
            # A model is drafted and checked before the schema exists.
            if error.sqlstate == _NO_SCHEMA:
                return False
            raise

    async def add(self, name: str) -> None:
        await self._call("trust_store", name)

    async def _call(self, function: str, name: str) -> object:
        async with connect(self.settings.dsn, self.settings.database_timeout_seconds) as connection:
            return await connection.fetchval(f"SELECT knowledge_lifecycle.{function}($1)", name)
