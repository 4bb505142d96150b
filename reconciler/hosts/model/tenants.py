"""The tenant of a row, as SQL."""

from collections.abc import Mapping

from reconciler.hosts.model import comparisons, sql
from reconciler.hosts.model.lookups import Layout
from reconciler.hosts.model.tables import Field, Table


def tenant(field: Field | None, row: str) -> str:
    return f"tenant_of({sql.text_of(field, row)})" if field else "''"


def tenant_function(tenants: Mapping[Table, Field | None]) -> str:
    """It gives a tenant the one spelling under which events, holds and proofs have it."""
    comparison = comparisons.EXACT
    for table, field in tenants.items():
        if field:
            comparison |= comparisons.of(table, field)
    body = f'SELECT knowledge_lifecycle.short_tenant({comparison.fold("p_value")} COLLATE "default")'
    return f"""CREATE OR REPLACE FUNCTION knowledge_lifecycle.tenant_of(p_value text)
        RETURNS text LANGUAGE sql IMMUTABLE AS {sql.literal(body)}"""


def of_tenant(table: Table, field: Field | None, layout: Layout) -> str | None:
    """Whether `t` belongs to the tenant $1, which was typed as $2. An index of the application's can serve."""
    if not field:
        return None
    condition = f'{tenant(field, "t.")} = $1 COLLATE "C"'
    if field.keys or layout.types[field.column] not in ("text", "varchar", "uuid", "int2", "int4", "int8"):
        return condition
    column = sql.identifier(field.column)
    spellings = ", ".join(f"as_type_of({each}, (NULL::{table.sql}).{column})" for each in ("$1", "$2"))
    return f"t.{column} = ANY (ARRAY(SELECT unnest(ARRAY[{spellings}]))) AND {condition}"
