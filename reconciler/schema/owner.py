"""All that we install belongs to the owner of the application's tables, whoever runs `migrate`.

Our routines run with their owner's rights, and so do the application's triggers and casts when we set them off.
"""

from reconciler.errors import ReconcilerError
from reconciler.postgres.connection import Connection
from reconciler.schema.hosts import SQL
from reconciler.text import printable


async def require_membership(connection: Connection) -> None:
    """The tables may have passed to a role that cannot change what their former owner installed."""
    if owner := await connection.fetchval(
        """SELECT nspowner::regrole::text FROM pg_namespace
           WHERE nspname = 'knowledge_lifecycle' AND NOT pg_has_role(nspowner, 'USAGE')"""
    ):
        raise ReconcilerError(
            f"this login lacks the privilege, because reconciler's schema belongs to {printable(owner)}. Connect as "
            "that role. If the tables have another owner now, connect as a member of both or as a superuser."
        )


async def hand_over(connection: Connection) -> None:
    owner = await connection.fetchval((SQL / "engine/catalog/owner.sql").read_text())
    if owner is None:
        raise ReconcilerError(
            "cleanup runs with the rights of the tables' owner, and no owner of the tables can read every row of them "
            "all and delete where it must. Give them one owner, or grant one of their owners those rights. Under "
            "forced row security it also needs BYPASSRLS. Nothing changed."
        )
    if objects := await connection.fetch((SQL / "engine/catalog/owned_by_others.sql").read_text(), owner):
        await connection.execute(";".join(f"ALTER {each} OWNER TO {owner}" for (each,) in objects))
