"""The demo's first part: an application that knows nothing of us deletes rows, and a model says what goes with them."""

import json
from pathlib import Path

import anyio
from pydantic import SecretStr

from reconciler.engine import policy
from reconciler.errors import ReconcilerError
from reconciler.postgres.connection import connect
from reconciler.sandbox.worker import worker
from reconciler.schema.migrate import migrate
from reconciler.settings import Settings

_TABLES = """
CREATE EXTENSION vector;
CREATE TABLE upload (id int PRIMARY KEY, owner text, path text);
CREATE TABLE embedding (vector vector(3), metadata jsonb);
INSERT INTO upload VALUES (1, 'ann', 'diary.pdf'), (2, 'ann', 'shared.pdf'), (3, 'bob', 'shared.pdf');
INSERT INTO embedding SELECT '[1,2,3]', jsonb_build_object('upload_id', id) FROM upload, generate_series(1, 100);
"""
_MODEL = """\
min_age = "0s"
[tables.upload]
files = [{ at = "{path}", store = "local" }]
rows = [{ table = "embedding", where = { "metadata.upload_id" = "{id}" } }]
"""
_NO_GRACE = """\
A delete normally waits 24 hours, so that a mistake can be put right. This data is a sample, so the demo has turned
that grace period off with `reconciler policy set --grace 0s`."""
_DELETE = "DELETE FROM upload WHERE owner = 'ann'"


async def tell(dsn: str, uploads: Path) -> None:
    print(_MODEL, flush=True)
    uploads.mkdir()
    async with connect(dsn) as connection:
        await connection.execute(_TABLES)
        for (name,) in await connection.fetch("SELECT path FROM upload"):
            (uploads / name).write_text("sample")
        await migrate(
            Settings.model_construct(database_url=SecretStr(dsn), local_root=str(uploads)), lambda _line: None, _MODEL
        )
        await policy.set_policy(connection, {"grace_seconds": 0})
        print(_NO_GRACE, end="\n\n", flush=True)

        async def show(step: str) -> None:
            rows = await connection.fetchval("SELECT count(*) FROM upload")
            vectors = await connection.fetchval("SELECT count(*) FROM embedding")
            _line(step, rows, vectors, " ".join(sorted(path.name for path in uploads.glob("*.pdf"))))

        _line("", "uploads", "vectors", "files")
        await show("Ann has two uploads, and Bob has one")
        await connection.execute(_DELETE)
        await show(_DELETE)
        with worker(dsn, uploads, "--once") as process:
            while process.poll() is None:
                await anyio.sleep(0.01)
        if process.returncode:
            raise ReconcilerError("the demo's worker failed")
        await show("reconciler run --once")

        receipt = await connection.fetchval("SELECT safe_metadata FROM knowledge_lifecycle.cleanup_events")
        print("\nReceipt:", ", ".join(f"{name}={count}" for name, count in sorted(json.loads(receipt).items())))
        for owner, path in await connection.fetch("SELECT owner, path FROM upload"):
            print(f"Kept:    {path}, because {owner.title()}'s upload still names it")


def _line(step: str, rows: object, vectors: object, files: str) -> None:
    print(f"{step:<40}{rows:>7}{vectors:>9}  {files}", flush=True)
