"""What a name in a model refers to. A name may itself hold dots, so the exact name is always tried first."""

from collections.abc import Iterator

from reconciler.hosts.model import filters
from reconciler.hosts.model.mistakes import quoted, suggestion
from reconciler.hosts.model.relations import Relation
from reconciler.hosts.model.tables import Attribute, Field

_NOT_TABLES = {"v": "a view", "m": "a materialized view", "f": "a foreign table"}


class BadName(Exception):
    def __init__(self, message: str, *, in_file: bool = False) -> None:
        super().__init__(message)
        self.in_file = in_file


def _splits(name: str) -> Iterator[tuple[str, str]]:
    """At each dot, from the last to the first."""
    return ((name[:at], name[at + 1 :]) for at in reversed(range(len(name))) if name[at] == ".")


def objection(relation: Relation) -> str | None:
    """Why a model cannot name it."""
    if relation.internal:
        return "belongs to PostgreSQL or to reconciler, not to the application"
    if relation.kind in _NOT_TABLES:
        return f"is {_NOT_TABLES[relation.kind]}; a model can name only tables that this database stores"
    if root := relation.parent:
        while root.parent:
            root = root.parent
        return f"is a partition or child of {quoted(root.label)}; name that table, which covers all of its parts"
    for part in relation.descendants():
        if part.kind == "f":
            return f"has the foreign table {quoted(part.label)} as a part, whose deletes cannot be seen"
    return None


class Tables:
    def __init__(self, relations: list[Relation]) -> None:
        self._by_name = {(each.schema, each.name): each for each in relations}
        self.usable = [each for each in relations if not objection(each)]

    def find(self, name: str) -> Relation | None:
        readings = (("public", name), *_splits(name))
        return next((self._by_name[each] for each in readings if each in self._by_name), None)

    def table(self, name: str) -> Relation:
        relation = self.find(name)
        if not relation:
            elsewhere = [each.label for each in self.usable if each.name == name]
            labels = elsewhere or [each.label for each in self.usable]
            raise BadName(f"there is no table {quoted(name)}{suggestion(labels[0] if elsewhere else name, labels)}")
        if reason := objection(relation):
            raise BadName(f"{quoted(name)} {reason}")
        return relation

    def column(self, name: str) -> tuple[Relation, Attribute]:
        """For `table.column`."""
        if "." not in name:
            raise BadName(f'{quoted(name)} must name a table and its column, as in "chat_file.file_id"', in_file=True)
        readings = [(table, found, column) for table, column in _splits(name) if (found := self.find(table))]
        matches = [(table, column) for table, found, column in readings if column in found.columns]
        if len(matches) > 1:
            raise BadName(f"{quoted(name)} can be read as two different columns; begin it with the schema")
        if matches:
            relation = self.table(matches[0][0])
            return relation, relation.columns[matches[0][1]]
        table, column = (readings[0][0], readings[0][2]) if readings else name.rsplit(".", 1)
        raise _no_column(self.table(table), column)


def field(relation: Relation, name: str) -> Field:
    """For `column` or `column.key`, where there must be a single value. The caller refuses a `plain_star`."""
    found = _path(relation, name)
    if found.is_list and relation.columns[found.column].kind == "array":
        raise BadName(f"{quoted(name)} is a list, which only a template can go through", in_file=True)
    if found.keys and relation.columns[found.column].kind == "array":
        raise BadName(f"the column {quoted(found.column)} is an array, so it has no key {quoted(found.keys[0])}")
    return found._replace(plain_star=found.is_list)


def _path(relation: Relation, name: str) -> Field:
    if name in relation.columns:
        found = Field(name)
    else:
        readings = (Field(column, tuple(keys.split("."))) for column, keys in _splits(name))
        found = next((each for each in readings if each.column in relation.columns), Field(name))
    if found.column not in relation.columns:
        raise _no_column(relation, name)

    column = relation.columns[found.column]
    subject = f"the column {quoted(column.name)} of {quoted(relation.label)}"
    if "" in found.keys:
        raise BadName(f"{quoted(name)} has an empty JSON key", in_file=True)
    if found.keys and column.kind not in ("json", "text", "array"):
        raise BadName(f"{subject} cannot hold JSON, so it has no key {quoted(found.keys[0])}")
    if column.depends_on_session:
        raise BadName(f"{subject} has a type whose text depends on each session's settings, so it cannot be compared")
    if column.virtual:
        raise BadName(f"{subject} is a virtual generated column, which triggers cannot read")
    return found


def placeholder(relation: Relation, name: str) -> Field:
    """For what stands between a template's braces."""
    named = (column for column in relation.columns if f"{name}.".startswith((f"{column}.", f"{column}|")))
    end = name.find("|", max(map(len, named), default=0))
    if end < 0:
        return _path(relation, name)
    found = _path(relation, name[:end])
    try:
        return found._replace(filters=filters.parse(name[end + 1 :]))
    except ValueError as error:
        raise BadName(str(error), in_file=True) from None


def _no_column(relation: Relation, name: str) -> BadName:
    nearest = suggestion(name.split(".")[0], relation.columns) or suggestion(name, relation.columns)
    return BadName(f"the table {quoted(relation.label)} has no column {quoted(name)}{nearest}")
