"""`index ID...` adds those sources to both of LangChain's stores, and `other ID...` to another collection.

Every command prints what a search of each finds, unless that is nothing.
"""

import json
import os
import sys

from langchain_classic.indexes import SQLRecordManager, index
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_postgres import PGEngine, PGVector, PGVectorStore
from sqlalchemy import inspect

url = os.environ["DATABASE"].replace("postgresql:", "postgresql+psycopg:")
command, *ids = sys.argv[1:]
embedding = DeterministicFakeEmbedding(size=8)
engine = PGEngine.from_connection_string(url)
ledger = SQLRecordManager("pgvector/documents", db_url=url)
if not inspect(ledger.engine).has_table("chunks"):
    engine.init_vectorstore_table("chunks", vector_size=8)
    ledger.create_schema()
stores = {
    "PGVector": PGVector(embedding, connection=url, collection_name="documents"),
    "PGVectorStore": PGVectorStore.create_sync(engine, embedding, "chunks"),
}
other = PGVector(embedding, connection=url, collection_name="other")


def chunks(**metadata):
    # An application may write the id as a number or as a string.
    kinds = list(enumerate((int, str, int)))
    return [Document(f"{id}-{n}", metadata={"document_id": kind(id)} | metadata) for id in ids for n, kind in kinds]


def source(chunk):
    return str(chunk.metadata["document_id"])


if command == "index":
    index(chunks(), ledger, stores["PGVector"], cleanup="incremental", source_id_key=source)
    stores["PGVectorStore"].add_documents(chunks())
elif command == "other":
    index(chunks(of="other"), SQLRecordManager("pgvector/other", db_url=url), other, source_id_key=source)
found = {name: each.similarity_search("text", k=100) for name, each in (stores | {"other": other}).items()}
print(json.dumps({name: [hit.page_content for hit in hits] for name, hits in found.items() if hits}))
