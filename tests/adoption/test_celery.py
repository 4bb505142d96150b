import asyncio
import sys

import pytest

from reconciler.celery import process
from reconciler.sandbox.postgres import free_port
from tests.support import servers
from tests.support.docs import snippets
from tests.support.process import until


@pytest.mark.slow
async def test_beat_and_a_worker_clean_up_and_report_a_failed_run(world, tmp_path):
    port = free_port()
    (tmp_path / "your_app.py").write_text(
        f"from celery import Celery\ncelery_app = Celery(broker='redis://127.0.0.1:{port}')\n"
    )
    (schedule,) = snippets("docs/nodease/operations.md", "python")
    (tmp_path / "host.py").write_text(schedule.replace("seconds=30", "seconds=2"))
    celery = (sys.executable, "-m", "celery", "--workdir", tmp_path, "--app", "host:celery_app")
    redis = [servers.program("redis", "redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    event = await world.deleted(file := world.file("canary.pdf"))
    with servers.server(redis, port, cwd=tmp_path):
        worker = world.start((*celery, "worker", "--queues", "knowledge", "--concurrency", "1", "--loglevel", "debug"))
        beat = world.start((*celery, "beat"))
        try:
            await world.reaches(event, "succeeded")
            await world.db.execute("DROP SCHEMA knowledge_lifecycle CASCADE")
            # A run that is under way while the schema goes fails in some other way, so wait for one that began after.
            await until(lambda: "exited with 1" in worker.output.partition("reconciler migrate")[2])
        finally:
            await beat.stop()
            await worker.stop()
    assert not file.exists() and "canary" not in worker.output
    assert "knowledge.cleanup_outbox.process" in worker.output


async def test_a_run_that_reaches_its_limit_releases_its_events(world, monkeypatch):
    event = await world.deleted(chunks=1000)
    for name, value in (world.settings | {"max_rows_per_second": 4, "shutdown_seconds": 0}).items():
        monkeypatch.setenv(f"RECONCILER_{name.upper()}", str(value))
    await asyncio.to_thread(process, 3)
    assert await world.events("id = $1 AND status = 'pending' AND attempt_count = 0", event)
