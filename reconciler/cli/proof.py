from typing import Annotated, Any
from uuid import UUID

import asyncpg
import typer

from reconciler.cli import proof_text
from reconciler.cli.common import (
    AsJson,
    OrganizationText,
    has_model,
    id_in,
    id_option,
    print_json,
    refuse_with_model,
    text_option,
    with_database,
)
from reconciler.engine import proofs
from reconciler.errors import ReconcilerError, UsageError
from reconciler.postgres.connection import Connection

_TIMEOUT_SECONDS = 3600
_REFUSALS = {
    None: "resource.hidden: this login does not manage an active organization with that id",
    "not_declared": "the model declares no rule for that table, so its rows have no proofs",
    "no_key": "that table has no primary key of a single column that proofs can use, so its rows cannot be looked up",
    "no_tenants": "no table of the model has a tenant",
}


def proof(
    document: Annotated[UUID | None, id_option("--document", "For Nodease: a document.")] = None,
    kb: Annotated[UUID | None, id_option("--knowledge-base", "For Nodease: a knowledge base.")] = None,
    organization: OrganizationText = None,
    table: Annotated[str | None, text_option("--table", "NAME", "With a model: a declared table.")] = None,
    key: Annotated[str | None, text_option("--key", "VALUE", "With a model: the primary key of its row.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say whether something is wholly erased, who asked for that and when. Exits with 0 only if it is.

    \b
    Example:
      reconciler proof --document $DOCUMENT
    """
    if (table is None) != (key is None):
        raise UsageError("--table and --key go together")
    given = {"document": document, "knowledge_base": kb, "organization": organization, "row": key}
    subjects = [(kind, value) for kind, value in given.items() if value is not None]
    if len(subjects) != 1:
        raise UsageError("pass one of --document, --knowledge-base, --organization, or --table with --key")
    ((kind, value),) = subjects

    async def run(db: Connection) -> tuple[dict[str, Any], bool]:
        try:
            if await has_model(db):
                refuse_with_model({"--document": document, "--knowledge-base": kb})
                if table:
                    return await proofs.read(db, kind, "prove_row($1, $2)", table, key), True
                return await proofs.read(db, kind, "prove_tenant($1)", organization), True
            if table:
                raise UsageError("--table applies only with a model. For Nodease, pass --document or --knowledge-base.")
            return await proofs.read(db, kind, "prove($1, $2)", kind, id_in("--organization", str(value))), False
        except asyncpg.PostgresError as error:
            if error.sqlstate == "KL404":
                raise ReconcilerError(_REFUSALS[getattr(error, "detail", None)]) from None
            raise

    found, model = with_database(run, _TIMEOUT_SECONDS, primary=False)
    result = {"kind": kind, "table": table, "id": str(value)} | found | {"not_covered": proof_text.limits(found, model)}
    if as_json:
        print_json(result)
    else:
        print(*proof_text.lines(result, model), sep="\n")
    raise typer.Exit(0 if result["erased"] else 1)
