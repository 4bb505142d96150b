"""`when` and `deleted_when` as SQL. It is never NULL, and never fails, whatever type a column is given later.

`row` is the alias of the table with its dot, or nothing in an index.
"""

from collections.abc import Callable
from decimal import Decimal
from uuid import UUID

from reconciler.hosts.model import sql
from reconciler.hosts.model.tables import Condition, Field, Table, Term

# A test for NULL reads this key, which no model can name. Its text is `true` or `false`, whatever the column's type.
IS_NULL = ""


def live(table: Table, row: str = "t.", *, installed: bool = True) -> str:
    """Whether the row does not count as deleted."""
    return f"(NOT {met(table, table.deleted_when, row, installed=installed)})" if table.deleted_when else "true"


def if_live(table: Table, value: str, row: str = "t.") -> str:
    """NULL for a row that counts as deleted, so that an index of it never leads to one."""
    return f"(CASE WHEN {live(table, row)} THEN {value} END)" if table.deleted_when else value


def met(table: Table, condition: Condition, row: str = "t.", *, installed: bool = True) -> str:
    """Unless `installed`, it needs none of our functions."""

    def text(field: Field) -> str:
        if tested := _tested_for_null(field):
            # Unlike IS NULL, this does not look into a composite value.
            value = text(tested) if tested.keys else row + sql.identifier(field.column)
            return f"({value} IS NOT DISTINCT FROM NULL)::text"
        return sql.text_of(field, row) if installed else sql.plain_text_of(table.columns, field, row)

    return met_by(table, condition, text)


def met_by(table: Table, condition: Condition, text: Callable[[Field], str]) -> str:
    """For a row's captured texts. It is false if one of them is unknown."""
    tests = (_test(table, term, text(term.field)) for term in condition)
    return f"(({' AND '.join(tests)}) IS TRUE)" if condition else "true"


def live_by(table: Table, text: Callable[[Field], str]) -> str:
    return f"(NOT {met_by(table, table.deleted_when, text)})" if table.deleted_when else "true"


def captured_text(field: Field, row: str) -> str:
    """What a capture holds of any field. Nobody knows whether a column that has been dropped was NULL."""
    if not (tested := _tested_for_null(field)):
        return sql.text_of(field, row)
    column = row + sql.identifier(field.column)
    value = sql.text_of(tested, row) if tested.keys else column
    known = f"pg_typeof({column}) <> 'knowledge_lifecycle.gone_column'::regtype"
    return f'(CASE WHEN {known} THEN ({value} IS NOT DISTINCT FROM NULL)::text END COLLATE "C")'


def lasting(table: Table, condition: Condition) -> list[tuple[str, tuple[str, ...], tuple[str, ...]]]:
    """The same after a rename, and in whatever order the file has it."""
    return sorted((table.lasting(field).column, field.keys, values) for field, values in condition)


def implies(table: Table, condition: Condition, other_table: Table, other: Condition) -> bool:
    """Whether each row that meets the first condition meets the other. Each has the table as its model saw it."""
    given = {(column, keys): set(values) for column, keys, values in lasting(table, condition)}
    wanted = lasting(other_table, other)
    return all((column, keys) in given and given[column, keys] <= set(values) for column, keys, values in wanted)


def _tested_for_null(field: Field) -> Field | None:
    return Field(field.column, field.keys[:-1]) if field.keys[-1:] == (IS_NULL,) else None


def _test(table: Table, term: Term, text: str) -> str:
    column, values = table.columns[term.field.column], list(term.values)
    type, collation = ("text", None) if term.field.keys else (column.type, column.collation)
    if type == "uuid":
        values = [str(UUID(each)) for each in values]
    elif type == "bpchar":
        values = [each.rstrip(" ") for each in values]
    elif type == "numeric":
        text = f"regexp_replace({text}, '[.]0*$|([.].*[1-9])0+$', {sql.literal(chr(92) + '1')})"
        values = [_shortest(Decimal(each)) for each in values]
    literals = list(map(sql.literal, values))
    if type == "citext":
        text, *literals = (f'(lower({each} COLLATE "default") COLLATE "C")' for each in (text, *literals))
    return f"""({text} COLLATE {collation or '"C"'}) = ANY ({sql.array(literals)})"""


def _shortest(number: Decimal) -> str:
    whole, _, fraction = f"{number or Decimal(0):f}".partition(".")
    return f"{whole}.{fraction.rstrip('0')}".rstrip(".")
