import json
import re
import shutil
import subprocess

import aiohttp
import pytest
import yaml

from reconciler.sandbox.postgres import free_port
from tests.support import servers
from tests.support.docs import ROOT, anchors, page
from tests.support.process import until

RULES = yaml.safe_load(page("deploy/prometheus/rules.yml"))["groups"][0]["rules"]


def test_every_alert_passes_its_unit_test_and_links_to_the_runbook():
    command = [
        servers.program("promtool", "promtool", optional=not shutil.which("apt-get")),
        "test",
        "rules",
        "rules_test.yml",
    ]
    done = subprocess.run(command, cwd=ROOT / "deploy/prometheus", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for rule in RULES:
        assert f"alertname: {rule['alert']}\n" in page("deploy/prometheus/rules_test.yml")
        file, anchor = rule["annotations"]["runbook_url"].split("#")
        assert anchor in anchors(file)


@pytest.mark.slow
async def test_every_dashboard_query_and_alert_finds_data_from_a_real_daemon(world, library_world, tmp_path):
    for locator in (world.file(), "../dead.pdf", "s3://bucket/uploads/waits.pdf"):
        await world.deleted(locator)
    # Each host exports only its own metrics.
    targets = [f"127.0.0.1:{await each.start().port()}" for each in (world, library_world)]
    job = {"job_name": "reconciler", "static_configs": [{"targets": targets}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    panels = json.loads(page("deploy/grafana/dashboard.json"))["panels"]
    queries = {target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]}
    queries |= {name for rule in RULES for name in re.findall(r"reconciler_\w+(?:\{.*\})?", rule["expr"])}
    port = free_port()

    async def all_have_data():
        await world.deleted(world.file())
        for query in list(queries):
            async with session.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": query}) as reply:
                assert reply.status in (200, 503), query
                results = (await reply.json())["data"]["result"] if reply.ok else []
            if any(result["value"][1] != "NaN" for result in results):
                queries.remove(query)
        return not queries

    command = [servers.program("prometheus", "prometheus"), f"--web.listen-address=127.0.0.1:{port}"]
    with servers.server(command, port, cwd=tmp_path):
        async with aiohttp.ClientSession() as session:
            await until(all_have_data)


def test_every_alert_and_the_autoscaler_keep_installations_apart():
    for rule in RULES:
        assert re.findall(r"\b(?:max|min|sum|count)\b(?! by \(namespace, job\b)", rule["expr"]) == [], rule["alert"]
    (trigger,) = yaml.safe_load(page("deploy/k8s/components/keda/scaledobject.yaml"))["spec"]["triggers"]
    assert re.fullmatch(r'max\(reconciler_pending_rows\{namespace="\w+", job="\w+"\}\)', trigger["metadata"]["query"])


async def test_the_backlog_counts_the_rows_of_one_large_delete(world, library_world):
    kb = await world.org.add_kb()
    for _ in range(3):
        await world.org.add_document(kb)
    await world.org.delete_kb(kb)
    await library_world.db.execute("INSERT INTO file SELECT n, 'a', n FROM generate_series(1, 3) n; DELETE FROM file")
    for each in (world, library_world):
        async with each.queue() as queue:
            assert (await queue.snapshot())[0].pending_rows == 3
            await each.db.execute("SELECT knowledge_lifecycle.queue_status()")
            assert (await queue.snapshot())[0].pending_rows == 3
