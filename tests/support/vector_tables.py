"""A PostgreSQL store as seen from outside, with the methods of tests.support.chroma.Chroma."""

from contextlib import asynccontextmanager

import psycopg
from psycopg.sql import SQL, Identifier
from psycopg.types.json import Jsonb

from tests.support.databases import new_database


class VectorTables:
    """A record's fields are the keys of the column `metadata`, so a rule names them as `metadata.file_id`."""

    def __init__(self, url):
        self.url = url
        self.db = psycopg.connect(url, autocommit=True)
        self.db.execute("CREATE EXTENSION IF NOT EXISTS vector")

    def _run(self, statement, collection, values=None):
        return self.db.execute(SQL(statement).format(Identifier(collection)), values)

    def create(self, collection):
        columns = "id text PRIMARY KEY, document text, metadata jsonb, embedding vector(2)"
        self._run(f"CREATE TABLE IF NOT EXISTS {{}} ({columns})", collection)

    def add(self, collection, records):
        self.create(collection)
        statement = """INSERT INTO {} SELECT key, 'The text of record ' || key || '.', value, '[1,2]'
            FROM jsonb_each(%s) ON CONFLICT (id) DO UPDATE SET metadata = excluded.metadata"""
        self._run(statement, collection, [Jsonb(records)])

    def records(self, collection):
        return dict(self._run("SELECT id, metadata FROM {}", collection)) if collection in self.collections() else {}

    def ids(self, collection):
        return set(self.records(collection))

    def collections(self):
        return {name for (name,) in self.db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")}

    def drop(self, collection):
        self._run("DROP TABLE {}", collection)

    def close(self):
        self.db.close()


class VectorColumns(VectorTables):
    """Each field is a column, with the type of its first value."""

    def add(self, collection, records):
        self.create(collection)
        for key, value in {key: value for fields in records.values() for key, value in fields.items()}.items():
            type = "bigint" if isinstance(value, int) else "text"
            self._run(f'ALTER TABLE {{}} ADD IF NOT EXISTS "{key}" {type}', collection)
        rows = [{"id": id, "document": f"The text of record {id}.", **fields} for id, fields in records.items()]
        statement = "INSERT INTO {0} SELECT * FROM jsonb_populate_recordset(NULL::{0}, %s)"
        self._run(statement, collection, [Jsonb(rows)])


@asynccontextmanager
async def vector_tables(server_url, layout=VectorTables):
    async with new_database(server_url, "template0") as url:
        tables = layout(url)
        try:
            yield tables
        finally:
            tables.close()
