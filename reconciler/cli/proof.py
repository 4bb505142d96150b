from typing import Annotated
from uuid import UUID

import asyncpg
import typer

from reconciler.cli import proof_text
from reconciler.cli.common import (
    NODEASE_PANEL,
    AsJson,
    OrganizationText,
    id_option,
    print_json,
    text_option,
    with_long_read,
)
from reconciler.errors import ReconcilerError, UsageError
from reconciler.hosts.protocol import Data, Host, Terms
from reconciler.postgres.connection import Connection

_TIMEOUT_SECONDS = 3600
_REFUSALS = {
    None: "resource.hidden: this login does not manage an active organization with that id",
    "not_declared": "the model declares no rule for that table, so its rows have no proofs",
    "no_key": "that table has no primary key of a single column that proofs can use, so its rows cannot be looked up",
    "no_tenants": "no table of the model has a tenant",
}


def proof(
    document: Annotated[UUID | None, id_option("--document", "A document.", NODEASE_PANEL)] = None,
    kb: Annotated[UUID | None, id_option("--knowledge-base", "A knowledge base.", NODEASE_PANEL)] = None,
    organization: OrganizationText = None,
    table: Annotated[str | None, text_option("--table", "NAME", "A declared table.")] = None,
    key: Annotated[str | None, text_option("--key", "VALUE", "The primary key of its row.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say whether something is wholly erased, who asked for that and when. Exits with 0 only if it is.

    \b
    Example:
      reconciler proof --table file --key 42
    """
    if (table is None) != (key is None):
        raise UsageError("--table and --key go together")
    given = {"document": document, "knowledge_base": kb, "organization": organization, "row": key}
    subjects = [(kind, value) for kind, value in given.items() if value is not None]
    if len(subjects) != 1:
        raise UsageError("pass one of --table with --key, or --organization; `reconciler proof --help` lists all")
    ((kind, value),) = subjects

    async def run(db: Connection, host: Host) -> tuple[Data, Terms]:
        try:
            return await host.commands.prove(db, kind, str(value), table), host.terms
        except asyncpg.PostgresError as error:
            if error.sqlstate == "KL404":
                raise ReconcilerError(_REFUSALS[getattr(error, "detail", None)]) from None
            raise

    found, terms = with_long_read(run, _TIMEOUT_SECONDS)
    result = {"kind": kind, "table": table, "id": str(value)} | found | {"not_covered": proof_text.limits(found, terms)}
    if as_json:
        print_json(result)
    else:
        print(*proof_text.lines(result, terms), sep="\n")
    raise typer.Exit(0 if result["erased"] else 1)
