"""What the store's catalog says of its tables, and which of them may be touched."""

from typing import NamedTuple

from reconciler.reasons import Reason
from reconciler.stores.calls import Outage
from reconciler.stores.postgresql.address import OUR_SCHEMA
from reconciler.stores.postgresql.names import Templates, quoted, spellings
from reconciler.stores.postgresql.server import Refused, Transaction

_PAGE = 1000

_SCHEMAS = f"""
SELECT json_build_array(
    EXISTS (SELECT FROM pg_namespace WHERE nspname = $1[1]::name),
    (SELECT EXISTS (SELECT FROM pg_proc p WHERE p.pronamespace = n.oid AND p.proname = 'is_in_model')
     FROM pg_namespace n WHERE n.nspname = '{OUR_SCHEMA}'))"""

# Of the table `c`, with the types beneath any domains.
_COLUMNS = """
WITH RECURSIVE columns AS (
    SELECT a.attnum, a.attname, a.atttypid AS type FROM pg_attribute a
    WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    UNION ALL
    SELECT a.attnum, a.attname, t.typbasetype FROM columns a JOIN pg_type t ON t.oid = a.type WHERE t.typtype = 'd')
SELECT a.attnum, a.attname, t.typname, t.typnamespace, t.typcategory,
    t.typname IN ('vector', 'halfvec', 'sparsevec') AS is_vector
FROM columns a JOIN pg_type t ON t.oid = a.type WHERE t.typtype <> 'd'"""

# Rows of `c` are also its ancestors', and its descendants' are also its own.
_IN_MODEL = f"""EXISTS (
    WITH RECURSIVE above (oid) AS (
        SELECT c.oid UNION SELECT i.inhparent FROM above a JOIN pg_inherits i ON i.inhrelid = a.oid
    ), below (oid) AS (
        SELECT c.oid UNION SELECT i.inhrelid FROM below b JOIN pg_inherits i ON i.inhparent = b.oid)
    SELECT FROM (TABLE above UNION TABLE below) f WHERE {OUR_SCHEMA}.is_in_model(f.oid))"""

# The table `c`, and those whose rows a delete from it would change through foreign keys.
_REACHED = """
WITH RECURSIVE reached (oid, loses_rows, by_key) AS (
    SELECT c.oid, true, false
    UNION
    SELECT k.conrelid, k.confdeltype = 'c', true FROM reached r JOIN pg_constraint k ON k.confrelid = r.oid
    WHERE r.loses_rows AND k.confdeltype IN ('c', 'n', 'd'))"""

_REACHES_MODEL = f"EXISTS ({_REACHED} SELECT FROM reached c WHERE {{in_model}})"

_FOLLOWERS = f"""
SELECT to_json(ARRAY({_REACHED}
    SELECT DISTINCT coalesce(pg_partition_root(r.oid), r.oid)::regclass::text FROM reached r WHERE r.by_key ORDER BY 1))
FROM pg_class c WHERE c.oid = $1[1]::oid"""

_TABLES = f"""
SELECT json_object_agg(c.relname, json_build_object(
    'oid', c.oid,
    'is_protected', c.relkind NOT IN ('r', 'p') OR {_REACHES_MODEL},
    'is_droppable', c.relkind = 'r' AND NOT EXISTS (SELECT FROM pg_inherits i WHERE i.inhparent = c.oid)
        AND EXISTS (SELECT FROM ({_COLUMNS}) a WHERE a.is_vector),
    'may_delete', has_table_privilege(c.oid, 'DELETE'),
    'key', ARRAY(
        SELECT a.attname FROM pg_constraint k, unnest(k.conkey) WITH ORDINALITY u (attnum, place), pg_attribute a
        WHERE k.conrelid = c.oid AND k.contype = 'p' AND a.attrelid = c.oid AND a.attnum = u.attnum ORDER BY u.place),
    'columns', ARRAY(
        SELECT json_build_array(a.attname, a.typname, a.typnamespace::regnamespace, a.typcategory = 'A' OR a.is_vector,
            EXISTS (
                SELECT FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid JOIN pg_am m ON m.oid = x.relam
                WHERE i.indrelid = c.oid AND m.amname = 'gin' AND a.attnum = ANY (i.indkey)))
        FROM ({_COLUMNS}) a)))
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = $1[1]::name AND c.relname = ANY ($1[2:]::name[]) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')"""

_IS_QUALIFIED = """
SELECT to_json(EXISTS (
    SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = ANY (ARRAY[$1[1], lower($1[1])]::name[])
        AND c.relname = ANY (ARRAY[$1[2], lower($1[2])]::name[])))"""

# The tables `c` that count as collections.
_COLLECTIONS = f"""
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = $1[1]::name AND c.relkind IN ('r', 'p')
    AND EXISTS (SELECT FROM ({_COLUMNS}) a WHERE a.is_vector) AND NOT {{in_model}}"""

_RIGHTS = f"""
SELECT json_build_object('tables', count(*), 'closed', count(*) FILTER (
    WHERE NOT has_schema_privilege(n.oid, 'USAGE') OR NOT has_table_privilege(c.oid, 'SELECT')
        OR NOT has_table_privilege(c.oid, 'DELETE') OR row_security_active(c.oid))) {_COLLECTIONS}"""

_NAMES = f"""
SELECT to_json(ARRAY(SELECT c.relname {_COLLECTIONS} AND c.relname > $1[2]::name ORDER BY c.relname LIMIT {_PAGE}))"""


class Column(NamedTuple):
    name: str
    type: str
    # The type's schema, as SQL.
    type_schema: str
    holds_many: bool
    has_gin_index: bool

    @property
    def sql(self) -> str:
        return f"t.{quoted(self.name)}"

    @property
    def type_sql(self) -> str:
        return f"{self.type_schema}.{quoted(self.type)}"


class Table(NamedTuple):
    sql: str
    oid: str
    is_droppable: bool
    may_delete: bool
    key: list[str]
    columns: dict[str, Column]


class Catalog:
    def __init__(self, schema: str, templates: Templates) -> None:
        self._schema = schema
        self._templates = templates

    async def find(self, transaction: Transaction, collection: str) -> Table | None:
        """None if it is absent. Raises Refused for what is there but is not ours to change."""
        query = _TABLES.format(in_model=await self._in_model(transaction))
        tables = await transaction.run(query, [self._schema, *spellings(collection)]) or {}
        name = next((each for each in spellings(collection) if each in tables), None)
        if name is None:
            if "." in collection and await transaction.run(_IS_QUALIFIED, collection.split(".", 1)):
                raise Refused(Reason.COLLECTION_NAME_REFUSED)
            return None
        found = tables[name]
        if found.pop("is_protected") or not self._templates.is_own(collection, name):
            raise Refused(Reason.COLLECTION_NAME_REFUSED)
        found["columns"] = {each[0]: Column(*each) for each in found["columns"]}
        return Table(f"{quoted(self._schema)}.{quoted(name)}", **found)

    async def followers(self, transaction: Transaction, table: Table) -> list[str]:
        return list(await transaction.run(_FOLLOWERS, [table.oid]) or ())

    async def names(self, transaction: Transaction, after: str) -> list[str]:
        """The next tables that have a vector column."""
        query = _NAMES.format(in_model=await self._in_model(transaction))
        return list(await transaction.run(query, [self._schema, after]))

    async def rights(self, transaction: Transaction) -> dict[str, int]:
        """How many such `tables` there are, and how many of them are `closed` to this login."""
        return dict(await transaction.run(_RIGHTS.format(in_model=await self._in_model(transaction)), [self._schema]))

    async def _in_model(self, transaction: Transaction) -> str:
        """The test whether a model reads the table `c`. An installation that cannot be asked may read any."""
        has_schema, can_be_asked = await transaction.run(_SCHEMAS, [self._schema])
        if not has_schema:
            raise Outage(Reason.STORE_UNAVAILABLE)
        return {None: "false", False: "true", True: _IN_MODEL}[can_be_asked]
