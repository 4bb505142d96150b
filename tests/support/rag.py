"""An application that keeps its vectors as Open WebUI does."""

TABLES = """
CREATE TABLE file (id text PRIMARY KEY, path text, owner text);
CREATE TABLE knowledge (id text PRIMARY KEY, owner text);
CREATE TABLE link (
    id serial PRIMARY KEY, knowledge_id text REFERENCES knowledge ON DELETE CASCADE, file_id text, owner text);
CREATE TABLE memory (id text PRIMARY KEY, owner text)"""

MODEL = """
[tables.file]
tenant = "owner"
files = [{ at = "{path}", store = "local" }]
vectors = [{ store = "rag", collection = "file-{id}", drop = true }]

[tables.knowledge]
tenant = "owner"
vectors = [
  { store = "rag", collection = "kb-{id}", drop = true },
  { store = "rag", collection = "kb-titles", where = { knowledge_id = "{id}" }, optional = true },
]

[tables.link]
tenant = "owner"
vectors = [{ store = "rag", collection = "kb-{knowledge_id}", where = { file_id = "{file_id}" } }]

[tables.memory]
tenant = "owner"
vectors = [{ store = "rag", collection = "memory-{owner}", id = "{id}" }]
"""


def chunks(*files, each=2):
    return {f"{file}.{number}": {"file_id": file} for file in files for number in range(each)}


async def against(app, table, key, **settings):
    """Why `proof` does not show an erasure."""
    done = await app.cli("proof", "--table", table, "--key", key, "--json", **settings)
    assert done.code == bool(done.json["reasons"]), done.err
    return set(done.json["reasons"])
