"""From a model's text to its rules, by finding each name in the database's catalog."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from reconciler.database.connection import Connection
from reconciler.errors import ReconcilerError
from reconciler.model import file, names, templates
from reconciler.model.mistakes import KeyPath, Mistake, place, quoted, refusal
from reconciler.model.names import BadName, Tables
from reconciler.model.relations import Relation, read_relations
from reconciler.model.rules import Column, Field, FilesRule, Model, RowsRule, Rule, Table, Template


async def resolve(connection: Connection, source: str) -> Model:
    """Raises one error that lists every mistake: a UsageError unless the database alone is to blame."""
    declared = file.parse(source)
    # In another encoding, an escape in JSON can be unreadable, and would hide a live row's keys and mentions.
    if (encoding := await connection.fetchval("SHOW server_encoding")) != "UTF8":
        raise ReconcilerError(f"a model needs a database in the encoding UTF8, and this one is in {encoding}")
    resolver = _Resolver(Tables(await read_relations(connection)))
    for name, table in declared.tables.items():
        resolver.add_table(("tables", name), name, table)
    if resolver.mistakes:
        raise refusal(source, resolver.mistakes)
    return Model(source, declared.min_age, resolver.tenants, tuple(resolver.rules), resolver.keys)


class _Resolver:
    """It carries on after a mistake to find the others. Its rules are then incomplete, and must not be used."""

    def __init__(self, tables: Tables) -> None:
        self.mistakes: list[Mistake] = []
        self.tenants: dict[Table, Field | None] = {}
        self.rules: list[Rule] = []
        self.keys: dict[Table, str] = {}
        self._tables = tables
        self._first_places: dict[Hashable, KeyPath] = {}

    @contextmanager
    def _at(self, *path: str | int) -> Iterator[None]:
        try:
            yield
        except BadName as error:
            self.mistakes.append(Mistake(path, str(error), error.in_file))

    def _once(self, path: KeyPath, what: str, identity: Hashable) -> None:
        first = self._first_places.setdefault(identity, path)
        if first != path:
            self.mistakes.append(Mistake(path, f"is the same {what} as {place(first)}; merge the two"))

    def add_table(self, path: KeyPath, name: str, declared: file.DeclaredTable) -> None:
        owner = None
        with self._at(*path):
            owner = self._tables.table(name)
            self._once(path, "table", owner)
            if owner.key and not owner.columns[owner.key].depends_on_session:
                self.keys[owner.table] = owner.key
            with self._at(*path, "tenant"):
                self.tenants[owner.table] = names.field(owner, declared.tenant) if declared.tenant else None
            for number, files in enumerate(declared.files):
                self._add_files((*path, "files", number), owner, files)
        for number, rows in enumerate(declared.rows):
            self._add_rows((*path, "rows", number), owner, rows)

    def _add_files(self, path: KeyPath, owner: Relation, declared: file.DeclaredFiles) -> None:
        if at := self._template((*path, "at"), owner, declared.at):
            self._once(path, "rule", (owner, at, declared.store))
            self.rules.append(
                FilesRule(place(path), owner.table, at, declared.store, tuple(declared.keep), declared.optional)
            )

    def _add_rows(self, path: KeyPath, owner: Relation | None, declared: file.DeclaredRows) -> None:
        target = None
        with self._at(*path, "table"):
            target = self._tables.table(declared.table)
        where = []
        for name, text in declared.where.items():
            template = owner and self._template((*path, "where", name), owner, text)
            with self._at(*path, "where", name):
                if target and (field := names.field(target, name)) and template:
                    where.append((field, template))
        unless = self._guards((*path, "unless"), target, declared.unless)
        mentioned = self._guards((*path, "unless_mentioned"), target, declared.unless_mentioned)
        if owner and target and len(where) == len(declared.where):
            self._once(path, "rule", (owner, target, frozenset(where)))
            self.rules.append(
                RowsRule(
                    place(path), owner.table, target.table, tuple(where), unless, mentioned, target.key, declared.sweep
                )
            )

    def _template(self, path: KeyPath, owner: Relation, text: str) -> Template | None:
        parts = templates.split(text)
        resolved: list[str | Field] = []
        for part in parts:
            with self._at(*path):
                resolved.append(part if isinstance(part, str) else names.placeholder(owner, part.name))
        return tuple(resolved) if len(resolved) == len(parts) else None

    def _guards(self, path: KeyPath, target: Relation | None, declared: list[str]) -> tuple[Column, ...]:
        """The columns of `unless` or `unless_mentioned`, whichever the path ends in."""
        if declared and target and not target.key:
            message = f"needs a primary key of a single column on {quoted(target.label)}"
            self.mistakes.append(Mistake(path, message, in_file=False))
        columns = []
        for number, name in enumerate(declared):
            with self._at(*path, number):
                relation, column = self._tables.column(name)
                if path[-1] == "unless" and column.kind in ("json", "array"):
                    raise BadName(f"{quoted(name)} holds JSON or an array, not one key; list it in unless_mentioned")
                if path[-1] == "unless_mentioned" and column.kind == "bytea":
                    raise BadName(f"{quoted(name)} holds bytes, in which a mention cannot be found")
                columns.append(Column(relation.table, column.name))
        return tuple(dict.fromkeys(columns))
