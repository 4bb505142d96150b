"""`index ID...` adds those sources to both of LangChain's stores. Either way, prints what a search of each finds."""

import json
import os
import sys

from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_postgres import PGEngine, PGVector, PGVectorStore

url = os.environ["DATABASE"].replace("postgresql:", "postgresql+psycopg:")
command, *ids = sys.argv[1:]
embedding = DeterministicFakeEmbedding(size=8)
engine = PGEngine.from_connection_string(url)
if command == "index":
    engine.init_vectorstore_table("chunks", vector_size=8)
stores = {
    "PGVector": PGVector(embedding, connection=url, collection_name="documents"),
    "PGVectorStore": PGVectorStore.create_sync(engine, embedding, "chunks"),
}
for store in stores.values():
    for id in ids:
        # An application may write the id as a number or as a string.
        store.add_documents(
            [Document(f"{id}-{n}", metadata={"document_id": kind(id)}) for n, kind in enumerate((int, str, int))]
        )
found = {name: [hit.page_content for hit in store.similarity_search("text", k=100)] for name, store in stores.items()}
print(json.dumps(found))
