from typing import Annotated
from uuid import UUID

import typer

from reconciler.cli.common import NODEASE_PANEL, id_option, with_database, with_host
from reconciler.hosts.protocol import Host
from reconciler.postgres.connection import Connection
from reconciler.schema import grants
from reconciler.schema.grants import Job


def grant(
    job: Annotated[Job, typer.Argument(case_sensitive=False, metavar="JOB", help="worker or operator.")],
    login: Annotated[str, typer.Argument(help="An existing PostgreSQL role.")],
    as_user: Annotated[
        UUID | None,
        id_option(
            "--as-user", "The user that an operator acts as. The job `gateway` is for the API server.", NODEASE_PANEL
        ),
    ] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the grant away instead.")] = False,
) -> None:
    """Give a login the least that its job needs.

    A worker can call the daemon's functions. An operator sees events, redrives them, pauses cleanup and places holds.
    Connect as the owner; `migrate` keeps the grants.

    \b
    Example:
      reconciler grant worker reconciler_worker
      reconciler grant operator on_call
    """
    if revoke:
        with_database(lambda connection: grants.revoke(connection, job, login))
        print(f"{login!r} no longer has the {job} grant.")
        return

    async def give(connection: Connection, host: Host) -> None:
        await host.commands.check_grant(connection, job, as_user)
        await grants.grant(connection, job, login, as_user)

    with_host(give)
    print(f"{login!r} has the {job} grant" + (f", as user {as_user}." if as_user else "."))
