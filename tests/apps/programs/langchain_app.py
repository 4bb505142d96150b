"""`index ID...` adds those sources to LangChain's stores, and `other ID...` to another collection.

The stores are the two for PostgreSQL, unless STORE is `chroma` or `qdrant`, with its server on PORT.
Every command prints what a search of each finds, unless that is nothing.
"""

import json
import os
import sys

from langchain_classic.indexes import SQLRecordManager, index
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from sqlalchemy import inspect

url = os.environ["DATABASE"].replace("postgresql:", "postgresql+psycopg:")
command, *ids = sys.argv[1:]
embedding = DeterministicFakeEmbedding(size=8)
kind = os.environ.get("STORE", "pgvector")
ledger = SQLRecordManager(f"{kind}/documents", db_url=url)
ledger.create_schema()
stores = {}

if kind == "chroma":
    from langchain_chroma import Chroma

    def collection(name):
        return Chroma(name, embedding, host="127.0.0.1", port=int(os.environ["PORT"]))

elif kind == "qdrant":
    from langchain_qdrant import QdrantVectorStore

    def collection(name):
        server = f"http://127.0.0.1:{os.environ['PORT']}"
        return QdrantVectorStore.from_texts([], embedding, collection_name=name, url=server, timeout=60)

else:
    from langchain_postgres import PGEngine, PGVector, PGVectorStore

    def collection(name):
        return PGVector(embedding, connection=url, collection_name=name)

    engine = PGEngine.from_connection_string(url)
    if not inspect(ledger.engine).has_table("chunks"):
        engine.init_vectorstore_table("chunks", vector_size=8)
    stores["PGVectorStore"] = PGVectorStore.create_sync(engine, embedding, "chunks")

documents, other = collection("documents"), collection("other")


def chunks(**metadata):
    # An application may write the id as a number or as a string.
    casts = list(enumerate((int, str, int)))
    return [Document(f"{id}-{n}", metadata={"document_id": cast(id)} | metadata) for id in ids for n, cast in casts]


def source(chunk):
    return str(chunk.metadata["document_id"])


if command == "index":
    index(chunks(), ledger, documents, cleanup="incremental", source_id_key=source)
    for store in stores.values():
        store.add_documents(chunks())
elif command == "other":
    index(chunks(of="other"), SQLRecordManager(f"{kind}/other", db_url=url), other, source_id_key=source)
stores |= {"documents": documents, "other": other}
found = {name: each.similarity_search("text", k=100) for name, each in stores.items()}
print(json.dumps({name: [hit.page_content for hit in hits] for name, hits in found.items() if hits}))
