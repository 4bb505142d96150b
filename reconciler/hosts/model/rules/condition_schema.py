"""Reading a condition from a model's file, and refusing a value that its column can never hold."""

import re
from collections.abc import Iterator
from typing import Annotated, Any
from uuid import UUID

from pydantic import AfterValidator

from reconciler.hosts.model import names
from reconciler.hosts.model.conditions import IS_NULL
from reconciler.hosts.model.mistakes import quoted, suggestion
from reconciler.hosts.model.names import BadName
from reconciler.hosts.model.relations import Relation
from reconciler.hosts.model.rules.schema import Site
from reconciler.hosts.model.tables import Attribute, Condition, Field, Term

# An index holds the condition, and PostgreSQL limits the size of its definition.
MAX_TERMS = 8
MAX_VALUES = 32
MAX_BYTES = 1000

Value = str | int | bool
_FORMS = "a value, a list of values, { null = true } or { null = false }"
# Without quotes, these are far likelier to be a guess at our syntax than a JSON key.
_OPERATORS = re.compile("(is_?)?(not_?)?(null?|nil|none)|not|not_?in|in|is|eq|ne|neq|gte?|lte?|like", re.IGNORECASE)
_BITS = {"int2": 15, "int4": 31, "int8": 63}
_FALSE = {"false", "f", "no", "n", "off", "0"}


def _leaves(table: dict[str, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """TOML reads `meta.state = ...` without quotes as a table inside a table."""
    for key, value in table.items():
        if isinstance(value, dict) and value and not any(map(_OPERATORS.fullmatch, value)):
            yield from _leaves(value, (*above, key))
        else:
            yield (*above, key), value


def _listed(test: Any) -> list[Any]:
    return test if isinstance(test, list) else [test]


def _check_form(name: str, test: Any) -> None:
    if isinstance(test, dict):
        if list(test) != ["null"] or not isinstance(test["null"], bool):
            raise ValueError(f'{quoted(name)} needs {_FORMS}; to name a JSON key, write "column.key" in quotes')
    elif not _listed(test):
        raise ValueError(f"{quoted(name)} has an empty list, which no row can meet")
    elif not all(isinstance(each, Value) for each in _listed(test)):
        raise ValueError(f"{quoted(name)} needs {_FORMS}, and a value is text in quotes, an integer, true or false")
    if any("\0" in str(each) for each in (name, *_listed(test))):
        raise ValueError("holds a NUL character, which PostgreSQL cannot store")


def _well_formed(declared: dict[str, Any]) -> dict[str, Any]:
    tests = [(".".join(path), test) for path, test in _leaves(declared)]
    if not tests:
        raise ValueError('must name a column, as in { state = "deleted" } or { deleted_at = { null = false } }')
    if len(dict(tests)) < len(tests):
        raise ValueError("names a column twice")
    for name, test in tests:
        _check_form(name, test)
    values = [str(each) for _, test in tests for each in _listed(test)]
    if len(tests) > MAX_TERMS or len(values) > MAX_VALUES or len("".join(values).encode()) > MAX_BYTES:
        raise ValueError(f"may have at most {MAX_TERMS} columns, and {MAX_VALUES} values of {MAX_BYTES} bytes in all")
    return declared


DeclaredCondition = Annotated[dict[str, Any], AfterValidator(_well_formed)]


def resolve_condition(site: Site, owner: Relation | None, declared: dict[str, Any] | None, key: str) -> Condition:
    terms = []
    for path, test in _leaves(declared or {}):
        with site.at(key, *path):
            if owner:
                terms.append(_term(owner, ".".join(path), test))
    return tuple(terms)


def written(declared: dict[str, Any]) -> str:
    """In words."""

    def words(test: Any) -> str:
        if isinstance(test, dict):
            return "is null" if test["null"] else "is not null"
        return f"= {' or '.join(map(_text, _listed(test)))}"

    return " and ".join(f"{'.'.join(path)} {words(test)}" for path, test in _leaves(declared))


def _text(value: Value) -> str:
    return value if isinstance(value, str) else str(value).lower()


def _term(owner: Relation, name: str, test: Any) -> Term:
    for_null = isinstance(test, dict)
    if for_null and name in owner.columns and not owner.columns[name].virtual:
        field = Field(name)
    elif name in owner.columns and owner.columns[name].depends_on_session:
        raise BadName(f"{quoted(name)} has the type {owner.columns[name].type}{_ONLY_NULL}")
    else:
        field = names.field(owner, name)
    if "*" in field.keys:
        raise BadName(f"{quoted(name)} is a list, and a condition tests one value", in_file=True)
    if for_null:
        return Term(Field(field.column, (*field.keys, IS_NULL)), (_text(test["null"]),))
    for value in _listed(test):
        if not field.keys and (cause := _objection(owner.columns[name], value)):
            raise BadName(f"{quoted(name)} {cause}")
    return Term(field, tuple(sorted(set(map(_text, _listed(test))))))


_ONLY_NULL = ", which a condition can only test with { null = true } or { null = false }"


def _objection(column: Attribute, value: Value) -> str | None:
    text = _text(value)
    never = f"can never hold {quoted(text) if isinstance(value, str) else text}"
    if column.type == "bool":
        meant = _text(text.lower() not in _FALSE)
        return None if isinstance(value, bool) else f"is a boolean, and {never}; did you mean {meant}, without quotes?"
    if column.kind == "integer":
        return _integer_objection(column, value, never)
    if column.type == "enum" and text not in column.labels:
        labels = f"; its labels are {', '.join(map(quoted, column.labels))}"
        return f"is an enum, and {never}{suggestion(text, column.labels) or labels}"
    if column.kind == "uuid" and not _is_uuid(text):
        return f"is a UUID, and {never}"
    if column.type == "numeric" and not re.fullmatch("[+-]?[0-9]+([.][0-9]+)?", text):
        return f"is a number, and {never}"
    if column.length and len(text.rstrip(" ")) > column.length:
        return f"has at most {column.length} characters, and {never}"
    if column.kind == "json":
        return f'holds JSON, so name a key in it, as in "{column.name}.state"'
    if column.kind not in ("text", "uuid") and column.type not in ("enum", "numeric"):
        return f"has the type {column.type}{_ONLY_NULL}"
    return None


def _integer_objection(column: Attribute, value: Value, never: str) -> str | None:
    if isinstance(value, bool) or (isinstance(value, str) and re.fullmatch("[+-]?[0-9]+", value)):
        return f"is an integer, and {never}; did you mean {int(value)}, without quotes?"
    if isinstance(value, str):
        return f"is an integer, and {never}; write a number without quotes"
    limit = 1 << _BITS[column.type]
    return None if -limit <= value < limit else f"is an integer of {_BITS[column.type] + 1} bits, and {never}"


def _is_uuid(text: str) -> bool:
    try:
        UUID(text)
    except ValueError:
        return False
    return True
