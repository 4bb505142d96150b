"""The backlogs that are drained."""

from dataclasses import replace

from benchmarks.data import Workload

_FIRST = Workload("20,000 documents, volume", 20_000)
_KBS = replace(_FIRST, name="20,000 KBs of one document", deletes="kbs")
_STATEMENT = Workload("Model: 100,000 rows, one statement", 100_000, deletes="one statement", peer=False)
_ROWS = Workload("Model: 20,000 rows, one transaction each", 20_000, deletes="rows", live=20_000)
_ON_S3 = replace(_ROWS, store="minio", default_min_age=True, peer=False)
WORKLOADS = {
    "documents": replace(_FIRST, marking_floor=True),
    "kbs": replace(_KBS, marking_floor=True),
    "large-kb": Workload("One KB of 100,000 documents", 100_000, deletes="one kb"),
    "large-document": Workload("One document of 500,000 linked chunks", 1, 500_000, linked=True),
    "vectors": Workload("5,000 documents, 1,536 dimensions", 5000, dimensions=1536),
    "encoded-volume": replace(_FIRST, name="20,000 encoded names, volume", encoded=True, peer=False),
    "model-statement": replace(_STATEMENT, live=100_000),
    # The planner's statistics say that the table is empty.
    "model-emptied": replace(_STATEMENT, name=f"{_STATEMENT.name} that empties the table"),
    "model-rows": _ROWS,
    # Last, so that MinIO's housekeeping disturbs none of the above.
    "minio": replace(_FIRST, name="20,000 documents, MinIO", store="minio"),
    "delayed": replace(_FIRST, name="20,000 documents, MinIO + 20 ms", store="minio+20ms"),
    "kbs-delayed": replace(_KBS, name="20,000 KBs, MinIO + 20 ms", store="minio+20ms", peer=False),
    "encoded": Workload("3,000 encoded names, MinIO", 3000, store="minio", encoded=True),
    "encoded-delayed": Workload("3,000 encoded names, MinIO + 20 ms", 3000, store="minio+20ms", encoded=True),
    "versioned": Workload("3,000 in a versioned bucket, MinIO + 20 ms", 3000, store="minio+20ms", versioned=True),
    "model-s3": replace(_ON_S3, name="Model: 5,000 rows, MinIO, default `min_age`", documents=5000, live=5000),
    "folder": replace(_ON_S3, name="Model: a folder of 100,000 objects, MinIO", documents=1, live=10, folder=100_000),
}
