"""Uses Qdrant's own client as Open WebUI, LangChain and LlamaIndex do. Its arguments are a step and the server."""

import json
import sys
import uuid
import warnings

from qdrant_client import QdrantClient, models

warnings.simplefilter("error", UserWarning)
step, url = sys.argv[1:]
client = QdrantClient(url=url)
FILES = ("a", "b", "c")


def of(file):
    return models.Filter(must=[models.FieldCondition(key="metadata.file_id", match=models.MatchValue(value=file))])


def point_id(file, n):
    return uuid.uuid5(uuid.NAMESPACE_OID, f"{file}{n}").hex


def write():
    params = models.VectorParams(size=2, distance=models.Distance.COSINE)
    client.create_collection("plain", vectors_config=params, hnsw_config=models.HnswConfigDiff(m=0, payload_m=16))
    client.create_collection(
        "named", vectors_config={"dense": params}, sparse_vectors_config={"sparse": models.SparseVectorParams()}
    )
    keyword = models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=True)
    client.create_payload_index("plain", "metadata.file_id", keyword)
    client.create_payload_index("named", "metadata.file_id", models.PayloadSchemaType.KEYWORD)
    alias = models.CreateAlias(collection_name="plain", alias_name="current")
    client.update_collection_aliases([models.CreateAliasOperation(create_alias=alias)])
    for file in FILES:
        ids, payload = [point_id(file, n) for n in range(3)], {"text": "words", "metadata": {"file_id": file}}
        points = [models.PointStruct(id=name, vector=[1, n], payload=payload) for n, name in enumerate(ids)]
        client.upload_points("current", points, wait=True)
        vectors = {"dense": [[1, n] for n in range(3)], "sparse": [models.SparseVector(indices=[1], values=[1])] * 3}
        client.upsert("named", models.Batch(ids=ids, vectors=vectors, payloads=[payload] * 3))
    client.create_collection("spare", vectors_config=params)
    client.delete_collection("spare")
    client.delete("plain", models.FilterSelector(filter=of("c")))
    client.delete("named", [point_id("c", n) for n in range(3)])


def files_in(points):
    return sorted(point.payload["metadata"]["file_id"] for point in points)


def read():
    first, offset = client.scroll("plain", limit=2, with_vectors=True)
    sparse = models.QueryRequest(query=models.SparseVector(indices=[1], values=[1]), using="sparse", with_payload=True)
    return {
        "collections": sorted(collection.name for collection in client.get_collections().collections),
        "aliases": [alias.alias_name for alias in client.get_aliases().aliases],
        "exists": [client.collection_exists(name) for name in ("plain", "spare")],
        "indexes": list(client.get_collection("plain").payload_schema),
        "counts": [client.count("plain", of(file)).count for file in FILES],
        "found": [
            files_in(client.query_points("current", [1, 0]).points),
            files_in(client.query_points("named", [1, 0], using="dense").points),
            files_in(client.query_batch_points("named", [sparse])[0].points),
            files_in(first + client.scroll("plain", offset=offset)[0]),
            files_in(client.retrieve("plain", [point_id(file, n) for file in FILES for n in range(3)])),
        ],
    }


if step == "write":
    write()
print(json.dumps(read()))
