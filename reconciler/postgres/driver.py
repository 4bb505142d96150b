"""The driver's connection, changed so that it leaves no setting behind."""

from typing import Any

import asyncpg

# The limit is for a process that is frozen just then.
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'"


class TracelessConnection(asyncpg.Connection):
    async def _introspect_types(self, typeoids: Any, timeout: float | None) -> Any:
        """asyncpg turns `jit` off for the session while it reads a new type, and on again in another statement.

        A pooler sends that one to another session, and gives the first to the application. So we roll both back.
        """
        is_nested = self.is_in_transaction()
        try:
            await self.execute("SAVEPOINT types" if is_nested else _BEGIN, timeout=timeout)
            types = await super()._introspect_types(typeoids, timeout)  # type: ignore[misc]
            await self.execute("ROLLBACK TO types; RELEASE types" if is_nested else "ROLLBACK", timeout=timeout)
        except BaseException:
            if not is_nested:
                self.terminate()
            raise
        return types
