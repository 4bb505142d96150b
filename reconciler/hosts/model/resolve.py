"""From a model's text to its rules, by finding each name in the database's catalog."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace

from reconciler.errors import ReconcilerError
from reconciler.hosts.model import file, identities, misspellings, names, stores
from reconciler.hosts.model.mistakes import KeyPath, Mistake, place, refusal
from reconciler.hosts.model.names import BadName, Tables
from reconciler.hosts.model.relations import read_foreign_keys, read_relations
from reconciler.hosts.model.rules import Model, Rule
from reconciler.hosts.model.rules.condition_schema import resolve_condition
from reconciler.hosts.model.rules.schema import Site
from reconciler.hosts.model.tables import Field, Table
from reconciler.postgres.connection import Connection


async def resolve(
    connection: Connection, source: str, *, strict: bool = False, addresses: Mapping[str, str] | None = None
) -> Model:
    """Raises one error that lists every mistake: a UsageError unless the database alone is to blame.

    Unless `strict`, a rule that an earlier release accepted is only noted in the model's `refusals`. With the
    `addresses` of the configured stores, the rules of one that has got another name keep their ids.
    """
    declared = file.parse(source)
    # In another encoding, an escape in JSON can be unreadable, and would hide a live row's keys and mentions.
    if (encoding := await connection.fetchval("SHOW server_encoding")) != "UTF8":
        raise ReconcilerError(f"a model needs a database in the encoding UTF8, and this one is in {encoding}")
    relations = await read_relations(connection)
    tables = Tables(relations)
    resolver = _Resolver(tables, declared, {})
    if mistakes := resolver.mistakes + (resolver.refused + resolver.of_tenants) * strict:
        raise refusal(source, mistakes)
    # Which table has taken another's place depends on the tables that the model uses, so it is resolved twice.
    by_sql = {each.sql: each for each in relations}
    used = {by_sql[table.sql]: columns for table, columns in resolver.model(source).used_columns().items()}
    identities.follow(await identities.read_recorded(connection), used)
    named = stores.uses(resolver.rules)
    resolver = _Resolver(tables, declared, await stores.follow(connection, named, addresses or {}))
    model, keys = resolver.model(source), await read_foreign_keys(connection)
    return replace(model, rules=tuple(rule.completed(model, keys) for rule in model.rules))


async def installed_rules(connection: Connection) -> list[Rule]:
    """The rules of the stored model, with the names that the database had when it was installed."""
    if not (recorded := await identities.read_recorded(connection)):
        return []
    source = await connection.fetchval("SELECT source FROM knowledge_lifecycle.declared_model")
    tables = Tables([each.relation for each in recorded])
    return _Resolver(tables, file.parse(source), await stores.recorded_identities(connection)).rules


class _Resolver:
    """It carries on after a mistake to find the others. Its rules are then incomplete, and must not be used."""

    def __init__(self, tables: Tables, declared: file.DeclaredModel, store_identities: Mapping[str, str]) -> None:
        self._store_identities = store_identities
        self.mistakes: list[Mistake] = []
        self.refused: list[Mistake] = []
        # These are refused too, and stop the rules of their tables.
        self.of_tenants: list[Mistake] = []
        self.rules: list[Rule] = []
        self._tenants: dict[Table, Field | None] = {}
        self._keys: dict[Table, str] = {}
        self._graces: dict[Table, float] = {}
        self._tables = tables
        self._declared = declared
        self._first_places: dict[Hashable, KeyPath] = {}
        # First, because a rule can name a table that the file declares further down.
        for name, table in declared.tables.items():
            with suppress(BadName):
                site, owner = Site(("tables", name), tables, self.mistakes), tables.table(name)
                owner.deleted_when = resolve_condition(site, owner, table.deleted_when, "deleted_when")
        for name, table in declared.tables.items():
            self._add_table(name, table)
        if not self.mistakes:
            self._refuse_idle_graces()

    def model(self, source: str) -> Model:
        ignore = tuple(dict.fromkeys(map(self._entry, self._declared.ignore)))
        refused = {place(mistake.path): mistake.message for mistake in self.refused}
        rules = tuple(self.rules)
        for tenant in self.of_tenants:
            table = self._tables.table(str(tenant.path[1])).table
            refused |= {rule.place: f"its tenant {tenant.message}" for rule in rules if rule.table == table}
        return Model(source, self._declared.min_age, self._tenants, rules, self._keys, ignore, refused, self._graces)

    def _refuse_idle_graces(self) -> None:
        """Whoever puts one on a rule's target would count on its rows to stay."""
        guards = (column.table for rule in self.rules for column in (*rule.unless, *rule.unless_mentioned))
        captured = {*guards, *(rule.table for rule in self.rules)}
        message = "has no effect, since this table owns and keeps nothing; put it on the table whose rows own these"
        for name, declared in self._declared.tables.items():
            if declared.grace and self._tables.table(name).table not in captured:
                self.mistakes.append(Mistake(("tables", name, "grace"), message))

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

    def _once(self, path: KeyPath, what: str, identity: Hashable) -> None:
        first = self._first_places.setdefault(identity, path)
        if first != path:
            self.mistakes.append(Mistake(path, f"is the same {what} as {place(first)}; merge the two"))

    def _add_table(self, name: str, declared: file.DeclaredTable) -> None:
        site, owner = Site(("tables", name), self._tables, self.mistakes), None
        with site.at():
            owner = self._tables.table(name)
            self._once(site.path, "table", owner)
            if owner.key and not owner.columns[owner.key].depends_on_session:
                self._keys[owner.table] = owner.key
            if declared.grace:
                self._graces[owner.table] = declared.grace
            with site.at("tenant"):
                self._tenants[owner.table] = names.field(owner, declared.tenant) if declared.tenant else None
        starred = list(misspellings.outside_templates(self._tenants.get(owner.table))) if owner else []
        self.of_tenants += (Mistake((*site.path, "tenant"), each) for each in starred)
        for kind, number, section in declared.rules():
            path = (*site.path, kind.kind, number)
            when = resolve_condition(replace(site, path=path), owner, getattr(section, "when", None), "when")
            if rule := kind.resolve(replace(site, path=path), owner, section):
                rule = stores.identified(replace(rule, when=when), self._store_identities)
                self._once(path, "rule", rule.id)
                self.rules.append(rule)
                self.refused += (Mistake(path, each) for each in rule.misspellings())
                if reason := rule.refusal(self._tenants.get(rule.table)):
                    self.refused.append(Mistake(path, reason, in_file=False))
