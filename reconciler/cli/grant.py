from typing import Annotated
from uuid import UUID

import typer

from reconciler.cli.common import has_model, id_option, refuse_with_model, with_database
from reconciler.errors import UsageError
from reconciler.postgres.connection import Connection
from reconciler.schema import grants
from reconciler.schema.grants import Job


def grant(
    job: Annotated[Job, typer.Argument(case_sensitive=False)],
    login: Annotated[str, typer.Argument(help="An existing PostgreSQL role.")],
    as_user: Annotated[UUID | None, id_option("--as-user", "The host's user that an operator acts as.")] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the grant away instead.")] = False,
) -> None:
    """Give a login the least that its job needs.

    A gateway can call the lifecycle functions, and a worker those of the daemon. An operator sees and redrives
    the events of the organizations that one user manages. Connect as the owner; `migrate` keeps the grants.

    With a model there is no gateway, and an operator needs no --as-user and sees every tenant.

    \b
    Example:
      reconciler grant worker reconciler_worker
      reconciler grant operator on_call --as-user $USER_ID
    """
    if revoke:
        with_database(lambda connection: grants.revoke(connection, job, login))
        print(f"{login!r} no longer has the {job} grant.")
        return

    async def give(connection: Connection) -> None:
        if await has_model(connection):
            refuse_with_model({"--as-user": as_user})
            if job is Job.GATEWAY:
                raise UsageError("the gateway job does not apply with a model: the application's login needs no grant")
        elif (job is Job.OPERATOR) != (as_user is not None):
            raise UsageError("an operator needs --as-user, and no other job takes it")
        await grants.grant(connection, job, login, as_user)

    with_database(give)
    print(f"{login!r} has the {job} grant" + (f", as user {as_user}." if as_user else "."))
