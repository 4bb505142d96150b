"""Connections that go on through restarts of the database."""

import asyncio

from reconciler.postgres.connection import FAILURES, DatabaseError, open_connection

# Classes of SQLSTATE that no injected fault causes: bad data, a violated constraint and a wrong statement.
OUR_OWN_MISTAKES = ("22", "23", "42")


async def keep_trying(site, step, until=lambda: False):
    """Repeats `step(db)` until it or `until()` returns true."""
    # A cancellation within a transaction can come out as the failure of its rollback.
    while not asyncio.current_task().cancelling():
        db = None
        try:
            db = await open_connection(site.dsn, connect_seconds=10, command_timeout=120, statement_cache_size=100)
            while not until() and not await step(db):
                pass
            return
        except (DatabaseError, *FAILURES) as error:
            sqlstate = getattr(error, "sqlstate", None) or ""
            if sqlstate.startswith(OUR_OWN_MISTAKES):
                raise
            if db:
                site.note(f"{step.__name__} starts again after {type(error).__name__} {sqlstate}")
        finally:
            if db:
                db.terminate()
        await asyncio.sleep(0.1)
    raise asyncio.CancelledError
