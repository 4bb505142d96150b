"""`index ID...` adds those sources to LlamaIndex's store. Either way, prints what a search finds.

The store is PostgreSQL, unless STORE is `chroma` or `qdrant`, with its server on PORT.
"""

import json
import os
import sys
from contextlib import redirect_stdout

from llama_index.core import Document, MockEmbedding, VectorStoreIndex
from llama_index.core.node_parser import TokenTextSplitter

if os.environ.get("STORE") == "chroma":
    from chromadb import HttpClient
    from llama_index.vector_stores.chroma import ChromaVectorStore

    client = HttpClient("127.0.0.1", int(os.environ["PORT"]))
    store = ChromaVectorStore(client.get_or_create_collection("documents", embedding_function=None))
elif os.environ.get("STORE") == "qdrant":
    from llama_index.vector_stores.qdrant import QdrantVectorStore
    from qdrant_client import QdrantClient

    store = QdrantVectorStore("documents", QdrantClient(f"http://127.0.0.1:{os.environ['PORT']}", timeout=60))
else:
    from llama_index.vector_stores.postgres import PGVectorStore

    url = os.environ["DATABASE"]
    store = PGVectorStore.from_params(
        connection_string=url.replace("postgresql:", "postgresql+psycopg2:"),
        async_connection_string=url.replace("postgresql:", "postgresql+asyncpg:"),
        table_name="chunks",
        embed_dim=8,
    )
# The default splitter may download a tokenizer.
splitter = TokenTextSplitter(chunk_size=3, chunk_overlap=0, tokenizer=str.split)
index = VectorStoreIndex.from_vector_store(store, MockEmbedding(embed_dim=8), transformations=[splitter])
with redirect_stdout(sys.stderr):  # The splitter prints a warning about such small chunks.
    for id in sys.argv[2:]:
        index.insert(Document(id_=id, text=f"{id}-0 {id}-1 {id}-2"))
hits = index.as_retriever(similarity_top_k=100).retrieve("text")
print(json.dumps({"documents": [word for hit in hits for word in hit.text.split()]}))
