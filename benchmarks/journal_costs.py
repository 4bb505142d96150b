"""What the journal costs a drain, and what a long journal costs a start."""

import shutil
import time
import uuid
from collections import defaultdict

from benchmarks import data, drain
from benchmarks.figures import in_turns, ratios, spread
from benchmarks.workloads import WORKLOADS
from reconciler.journal import segments
from reconciler.journal.tables import JournalTables, finish_replay
from reconciler.postgres.connection import connect
from tests.support.process import run_command

_SEGMENTS = 100_000


async def _command(rig, *arguments, database="run", **settings):
    """Returns the seconds that it took."""
    started = time.monotonic()
    done = await run_command(*arguments, database_url=rig.postgres.url(database), local_root=rig.root, **settings)
    assert done.code == 0, done
    return time.monotonic() - started


def _new_folder(rig):
    shutil.rmtree(folder := rig.postgres.folder / "journal", ignore_errors=True)
    folder.mkdir()
    return folder


async def journal(rig, repeats):
    """The whole backlog has yet to be written when the drain starts."""
    workload, folder = rig.scaled(WORKLOADS["documents"]), _new_folder(rig)
    plain = await drain.prepare(rig, workload)
    manager = await drain.live_template(rig, workload, "journaled")
    await _command(rig, "run", "--once", database="journaled", journal=folder)
    start = {path: path.read_bytes() for path in folder.rglob("*.jsonl")}
    async with connect(rig.postgres.url("journaled"), None) as db:
        await data.request_deletes(db, workload, manager)
        await db.execute("VACUUM (ANALYZE, FREEZE)")

    seconds, processor = defaultdict(list), defaultdict(list)
    for _, template in in_turns((plain.template, "journaled"), repeats):
        for path in set(folder.rglob("*.jsonl")) - start.keys():
            path.unlink()
        async with drain.fresh(rig, plain._replace(template=template)) as db:
            before = rig.database_seconds()
            run = await drain.reconciler(rig, workload, db, journal=folder if template == "journaled" else None)
            seconds[template].append(run.seconds)
            processor[template].append(run.processor + rig.database_seconds() - before)
    for label, values in (("time", seconds), ("processor time", processor)):
        ratio = spread(ratios(values["journaled"], values[plain.template]), "x")
        yield f"20,000 documents with a journal, {label}", f"{spread(values['journaled'])}; {ratio} that without"


async def long_journal(rig, repeats):
    async with rig.copy("installed") as db:
        folder = _new_folder(rig)
        await _command(rig, "run", "--once", journal=folder)
        short = [await _command(rig, "run", "--once", journal=folder) for _ in range(repeats)]
        identity = str(await db.fetchval("SELECT journal FROM knowledge_lifecycle.cleanup_journal"))
        sizes = {}
        for number in range(2, rig.size(_SEGMENTS) + 1):
            path = folder / segments.path_of(name := f"{number:012}-{uuid.uuid4()}")
            path.parent.mkdir(exist_ok=True)
            sizes[name] = path.write_bytes(segments.encode(segments.Segment(identity, name, '{"kind": "start"}')))
        await finish_replay(db, (await JournalTables.on(db).state()).permit, sizes)
        await _command(rig, "run", "--once", journal=folder)
        long = [await _command(rig, "run", "--once", journal=folder) for _ in range(repeats)]
        whole = [await _command(rig, "replay", journal=folder) for _ in range(repeats)]
    yield "100,000 segments, `run --once`", f"{spread(long)}; {spread(ratios(long, short), 'x')} that of one segment"
    yield "100,000 segments, `replay` comparing them all", spread(whole)
