"""From a model's text to its rules, by finding each name in the database's catalog."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from reconciler.errors import ReconcilerError
from reconciler.hosts.model import file, identities, names, refusals, templates
from reconciler.hosts.model.derived import is_derived
from reconciler.hosts.model.mistakes import KeyPath, Mistake, place, quoted, refusal
from reconciler.hosts.model.names import BadName, Tables
from reconciler.hosts.model.relations import Relation, read_foreign_keys, read_relations
from reconciler.hosts.model.rules import Column, Field, FilesRule, Model, RowsRule, Rule, Table, Template, used_columns
from reconciler.postgres.connection import Connection


async def resolve(connection: Connection, source: str, *, strict: bool = False) -> Model:
    """Raises one error that lists every mistake: a UsageError unless the database alone is to blame.

    Unless `strict`, a rule that an earlier release accepted is only noted in the model's `refusals`.
    """
    declared = file.parse(source)
    # In another encoding, an escape in JSON can be unreadable, and would hide a live row's keys and mentions.
    if (encoding := await connection.fetchval("SHOW server_encoding")) != "UTF8":
        raise ReconcilerError(f"a model needs a database in the encoding UTF8, and this one is in {encoding}")
    relations = await read_relations(connection)
    tables = Tables(relations)
    resolver = _Resolver(tables, declared)
    if mistakes := resolver.mistakes + resolver.refused * strict:
        raise refusal(source, mistakes)
    # Which table has taken another's place depends on the tables that the model uses, so it is resolved twice.
    by_sql = {each.sql: each for each in relations}
    used = {by_sql[table.sql]: columns for table, columns in used_columns(resolver.model(source)).items()}
    identities.follow(await identities.read_recorded(connection), used)
    resolver = _Resolver(tables, declared)
    model, keys = resolver.model(source), await read_foreign_keys(connection)
    rules = (
        replace(rule, derived=is_derived(rule, model, keys, resolver.derived)) if isinstance(rule, RowsRule) else rule
        for rule in model.rules
    )
    return replace(model, rules=tuple(rules))


async def installed_rules(connection: Connection) -> list[Rule]:
    """The rules of the stored model, with the names that the database had when it was installed."""
    if not (recorded := await identities.read_recorded(connection)):
        return []
    source = await connection.fetchval("SELECT source FROM knowledge_lifecycle.declared_model")
    return _Resolver(Tables([each.relation for each in recorded]), file.parse(source)).rules


class _Resolver:
    """It carries on after a mistake to find the others. Its rules are then incomplete, and must not be used."""

    def __init__(self, tables: Tables, declared: file.DeclaredModel) -> None:
        self.mistakes: list[Mistake] = []
        self.refused: list[Mistake] = []
        self.rules: list[Rule] = []
        # By a rule's place, what the file says of it.
        self.derived: dict[str, bool | None] = {}
        self._tenants: dict[Table, Field | None] = {}
        self._keys: dict[Table, str] = {}
        self._tables = tables
        self._declared = declared
        self._first_places: dict[Hashable, KeyPath] = {}
        for name, table in declared.tables.items():
            self._add_table(("tables", name), name, table)

    def model(self, source: str) -> Model:
        ignore = tuple(dict.fromkeys(map(self._entry, self._declared.ignore)))
        refused = {place(mistake.path): mistake.message for mistake in self.refused}
        return Model(source, self._declared.min_age, self._tenants, tuple(self.rules), self._keys, ignore, refused)

    def _entry(self, text: str) -> str:
        """One that names nothing stays as it is, since a column may be ignored before it is added."""
        column, arrow, table = (each.strip() for each in text.partition("->"))
        if not arrow or ": " in column:
            return text.strip()
        with suppress(BadName):
            table = self._tables.table(table).label
            relation, attribute = self._tables.column(column)
            column = f"{relation.label}.{attribute.name}"
        return f"{column} -> {table}"

    def _add(self, path: KeyPath, rule: Rule) -> None:
        self.rules.append(rule)
        if reason := refusals.of(rule, self._tenants):
            self.refused.append(Mistake(path, reason, in_file=False))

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

    def _add_table(self, path: KeyPath, name: str, declared: file.DeclaredTable) -> None:
        owner = None
        with self._at(*path):
            owner = self._tables.table(name)
            self._once(path, "table", owner)
            if owner.key and not owner.columns[owner.key].depends_on_session:
                self._keys[owner.table] = owner.key
            with self._at(*path, "tenant"):
                self._tenants[owner.table] = names.field(owner, declared.tenant) if declared.tenant else None
            for number, files in enumerate(declared.files):
                self._add_files((*path, "files", number), owner, files)
        for number, rows in enumerate(declared.rows):
            self._add_rows((*path, "rows", number), owner, rows)

    def _add_files(self, path: KeyPath, owner: Relation, declared: file.DeclaredFiles) -> None:
        if at := self._template((*path, "at"), owner, declared.at):
            self._once(path, "rule", (owner, at, declared.store))
            self._add(
                path, FilesRule(place(path), owner.table, at, declared.store, tuple(declared.keep), declared.optional)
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
            self.derived[place(path)] = declared.derived
            rule = RowsRule(
                place(path), owner.table, target.table, tuple(where), unless, mentioned, target.key, declared.sweep
            )
            self._add(path, replace(rule, optional=declared.optional))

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
