"""`index ID...` adds those sources to LlamaIndex's store. Either way, prints what a search finds."""

import json
import os
import sys
from contextlib import redirect_stdout

from llama_index.core import Document, MockEmbedding, VectorStoreIndex
from llama_index.core.node_parser import TokenTextSplitter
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
print(json.dumps({"PGVectorStore": [word for hit in hits for word in hit.text.split()]}))
