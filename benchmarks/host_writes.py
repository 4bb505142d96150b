"""What our guards and indexes add to the host's own writes of documents, at one row a transaction."""

import subprocess
import time
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import md5
from statistics import median
from uuid import UUID, uuid4

from sqlalchemy import Table, create_engine
from sqlalchemy.orm import Session, registry

from benchmarks import data, drain
from benchmarks.figures import in_turns, overhead
from reconciler.schema.uninstall import uninstall

_PLAIN = data.Workload("", 20_000, chunks=1)
_ENCODED = replace(_PLAIN, store="minio", encoded=True)
_INSERT = """INSERT INTO documents (id, knowledge_base_id, filename, file_path, source_type, status, chunk_size,
    chunk_overlap, meta_info, created_at) VALUES (gen_random_uuid(), md5('k' || :n)::uuid, 'report.pdf',
    format('{}', md5(random()::text)), 'FILE', 'pending', 500, 50, '{{}}', now())"""
_UPDATE = "UPDATE documents SET status = 'processing', updated_at = now() WHERE id = md5('d' || :n)::uuid"
# What an insert meets, and the statement that removes each.
_PARTS = {
    "guard": "DROP TRIGGER reconciler_new_document_needs_live_kb ON documents",
    "locator": "DROP INDEX ix_reconciler_documents_locator",
    "page": "DROP INDEX ix_reconciler_documents_page",
}


async def writes(rig, repeats):
    await drain.live_template(rig, rig.scaled(_PLAIN))
    await _fresh_copies(rig)
    plain, encoded = _PLAIN.locator_pattern(rig.root), _ENCODED.locator_pattern("")
    for label, locator in (("inserts a document", plain), ("inserts an encoded URL", encoded), ("updates one", None)):
        yield f"SQLAlchemy {label}", _overhead(_through_sqlalchemy(rig, locator, 3 * repeats))
        statement = _INSERT.format(locator) if locator else _UPDATE
        yield f"pgbench {label}", _overhead(_through_pgbench(rig, statement, ("run", "without"), 3 * repeats, "on"))

    await _fresh_copies(rig, _PARTS)
    times = _through_pgbench(rig, _INSERT.format(encoded), ("run", "without", *_PARTS), 3 * repeats, "off")
    yield "pgbench inserts an encoded URL and does not wait for the disk", _overhead(times)
    for part in _PARTS:
        added = [1000 * (ours - bare) for ours, bare in zip(times[part], times["without"], strict=True)]
        yield f"Of that, by itself: {part}", f"{median(added):.0f} microseconds"


async def pgbench_inserts(rig, repeats):
    await drain.live_template(rig, rig.scaled(_PLAIN))
    await _fresh_copies(rig)
    for label, workload in (("a document", _PLAIN), ("an encoded URL", _ENCODED)):
        statement = _INSERT.format(workload.locator_pattern(rig.root))
        times = _through_pgbench(rig, statement, ("run", "without"), 3 * repeats, "on")
        yield f"pgbench inserts {label}", _overhead(times)


async def _fresh_copies(rig, parts=()):
    for part in parts:
        async with rig.copy("workload", part) as db:
            await db.execute(";".join(statement for name, statement in _PARTS.items() if name != part))
    async with rig.copy("workload"), rig.copy("workload", "without") as db:
        await uninstall(rig.postgres.url("without"), lambda _: None, 60)
        await rig.settle(db)


def _overhead(times):
    return overhead(times["run"], times["without"])


def _through_pgbench(rig, statement, databases, repeats, durable):
    """pgbench adds almost no time of its own, so this is the most that any client can see."""
    script, rows = rig.postgres.folder / "script.sql", str(rig.size(1000))
    script.write_text(f"\\set n random(1, {rig.size(_PLAIN.documents)})\n{statement};\n")
    options = {"PGOPTIONS": f"-c synchronous_commit={durable}"}
    times = defaultdict(list)
    for _, name in in_turns(databases, repeats):
        command = [rig.postgres.programs / "pgbench", "-n", "-t", rows, "-f", script, rig.postgres.url(name)]
        output = subprocess.run(command, env=options, capture_output=True, text=True, check=True).stdout
        times[name].append(float(output.partition("latency average = ")[2].split()[0]))
    return times


def _through_sqlalchemy(rig, locator, repeats):
    """As the host's gateway writes: the ORM on psycopg2. Only the flush and commit are timed."""
    rows, documents = rig.size(200), rig.size(_PLAIN.documents)
    urls = {name: rig.postgres.url(name).replace("://", "+psycopg2://") for name in ("run", "without")}
    engines = {name: create_engine(url) for name, url in urls.items()}
    mappers = registry()
    document = type("Document", (), {})
    mappers.map_imperatively(document, Table("documents", mappers.metadata, autoload_with=engines["run"]))
    times = {name: [0] * repeats for name in engines}
    for n, name in in_turns(engines, repeats * rows):
        with Session(engines[name]) as session:
            if locator:
                session.add(_new(document, n % documents, locator))
            else:
                row = session.get(document, _id("d", n % documents))
                row.status, row.updated_at = "indexing", datetime.now(UTC)
            started = time.perf_counter()
            session.commit()
            times[name][n // rows] += 1000 * (time.perf_counter() - started) / rows
    for engine in engines.values():
        engine.dispose()
    return times


def _id(kind, n):
    return UUID(md5(f"{kind}{1 + n}".encode()).hexdigest())


def _new(document, n, locator):
    return document(
        id=uuid4(),
        knowledge_base_id=_id("k", n),
        filename="report.pdf",
        file_path=locator.replace("%1$s", uuid4().hex).replace("%%", "%"),
        source_type="FILE",
        status="pending",
        chunk_size=500,
        chunk_overlap=50,
        meta_info={},
        created_at=datetime.now(UTC),
    )
