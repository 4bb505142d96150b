import asyncio
import signal

import pytest

from tests.support.process import until

pytestmark = pytest.mark.slow


# The conformance suite has the same for SIGKILL.
@pytest.mark.parametrize("name", ["SIGSTOP", "SIGTERM"])
@pytest.mark.parametrize("after", ["claim", "prepare", "check_sharing", "storage", "complete"])
async def test_a_signal_between_any_two_steps_converges(world, bucket, proxy, link, name, after):
    bucket.put("uploads/a.pdf")
    await world.document("uploads/a.pdf")
    event = await world.org.delete_kb(world.kb)
    signalled = asyncio.Event()

    def send():
        daemon.signal(signal.Signals[name])
        signalled.set()

    async def after_storage(request):
        if request.operation == "delete_objects" and not signalled.is_set():
            reply = await request.forward()
            send()
            return reply

    if after == "storage":
        proxy.rule = after_storage
    else:
        link.before_reply_to(after, send)
    daemon = world.start(shutdown_seconds=0)
    await signalled.wait()
    if name == "SIGTERM":
        assert await daemon.exit_code() == 0
        assert await world.events("status = 'succeeded' OR status = 'pending' AND attempt_count = 0") == 1

    await world.expire_leases()
    await world.drain()
    finished = await world.event(event)
    assert await world.receipt(event) == {"documents_deleted": 1, "chunks_deleted": 3, "objects_deleted": 1}
    assert (bucket.keys(), await world.count("knowledge_bases")) == (set(), 0)
    if name == "SIGSTOP":
        daemon.signal(signal.SIGCONT)
        await until(lambda: daemon.lines("batch"))
        assert await world.event(event) == finished


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSTOP", "SIGTERM"])
@pytest.mark.parametrize("after", ["renew", "settle"])
async def test_a_signal_in_a_kb_of_many_rounds_converges(world, link, name, after):
    for _ in range(80):
        await world.document(world.file())
    event = await world.org.delete_kb(world.kb)
    signalled = asyncio.Event()
    link.before_reply_to(after, lambda: daemon.signal(signal.Signals[name]) or signalled.set())
    # The rate makes the purge last longer than a third of the lease.
    daemon = world.start(batch_size=1, lease_seconds=3, max_rows_per_second=100, shutdown_seconds=0)
    await signalled.wait()
    if name == "SIGTERM":
        assert await daemon.exit_code() == 0
        assert await world.events("status = 'pending' AND attempt_count = 0") == 1
    await world.expire_leases()
    await world.drain()
    receipt = await world.receipt(event)
    assert (receipt["documents_deleted"], receipt["chunks_deleted"]) == (80, 240)
    assert receipt["objects_deleted"] + receipt.get("objects_missing", 0) == 80
    assert not list(world.root.glob("*.pdf"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
async def test_a_signal_after_the_last_log_line_leaves_the_exit_code_alone(world, number):
    daemon = world.start()
    await until(lambda: daemon.lines("started"))
    daemon.signal(number)
    while '"stopped"' not in daemon.output:
        await asyncio.sleep(0.001)
    daemon.signal(number)
    assert await daemon.exit_code() == 0


async def test_a_signal_while_the_program_loads_is_not_lost(world, tmp_path):
    # Stands in for a library, and is told to stop in a finalizer, where Python discards exceptions.
    (tmp_path / "typer.py").write_text("import signal, weakref\nweakref.finalize(set(), signal.raise_signal, 15)")
    daemon = world.start(PYTHONPATH=tmp_path)
    assert (await daemon.exit_code(), daemon.output) == (0, "")


async def test_fifteen_kills_do_not_dead_letter_a_large_kb(world):
    for _ in range(200):
        await world.document(world.file(), chunks=10)
    event = await world.org.delete_kb(world.kb)
    for _ in range(15):
        before = await world.count("document_chunks")
        daemon = world.start(max_rows_per_second=100)
        progressed = f"status = 'leased' AND (safe_metadata -> 'chunks_deleted')::int > {2000 - before}"
        await until(lambda: world.events(progressed))  # noqa: B023
        daemon.process.kill()
        await daemon.exit_code()
        await world.expire_leases()
    assert await world.count("documents")
    await world.drain()
    receipt = await world.receipt(event)
    assert (receipt["documents_deleted"], receipt["chunks_deleted"]) == (200, 2000)
    assert receipt.get("objects_deleted", 0) + receipt.get("objects_missing", 0) == 200
    assert not list(world.root.glob("*.pdf"))


async def test_a_storage_call_ten_leases_long_has_one_owner_and_one_attempt(world, bucket, proxy):
    async def slow(request):
        if request.operation == "delete_objects":
            await asyncio.sleep(10)

    proxy.rule = slow
    settings = {"lease_seconds": 1, "batch_size": 1, "concurrency": 2, "storage_timeout_seconds": 120}
    for daemon in (world.start(**settings), world.start(**settings)):
        await until(lambda: daemon.answers("/readyz"))  # noqa: B023
    event = await world.deleted("uploads/a.pdf")
    await until(lambda: proxy.count("delete_objects"))

    # Completions that take as long use up the connections that batches have.
    await world.add_trigger("documents", "OLD.file_path IS NULL", "PERFORM pg_sleep(9)")
    others = [await world.deleted() for _ in range(3)]
    for each in (event, *others):
        assert (await world.reaches(each, "succeeded"))["attempt_count"] == 1
    assert proxy.count("delete_objects") == 1
