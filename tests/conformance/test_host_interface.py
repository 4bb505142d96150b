import re

import pytest

from reconciler.hosts import registry
from reconciler.schema.ddl import rolled_back
from reconciler.schema.hosts import SQL
from tests.support.process import until

SIGNATURES = """SELECT format('%s(%s) %s', proname, pg_get_function_arguments(oid), pg_get_function_result(oid))
                FROM pg_proc WHERE pronamespace = $1::text::regnamespace"""


def functions_in(folder):
    text = "".join(path.read_text() for path in (SQL / folder).glob("functions/**/*.sql"))
    return set(re.findall(r"FUNCTION knowledge_lifecycle\.(\w+)\(", text))


async def test_a_host_defines_each_declared_function_with_its_signature(world):
    (declaration,) = (await registry.require(world.db)).schema.read("host.sql")
    async with rolled_back(world.db):
        await world.db.execute(f"SET LOCAL check_function_bodies = off; CREATE SCHEMA host; {declaration}")
        declared, defined = [
            {row[0] for row in await world.db.fetch(SIGNATURES, schema)} for schema in ("host", "knowledge_lifecycle")
        ]
    assert declared and declared - defined == set()


@pytest.mark.parametrize("name", registry.HOSTS)
def test_the_engine_calls_no_function_of_a_host_that_is_not_declared(name):
    engine = "".join(path.read_text() for path in SQL.glob("engine/functions/**/*.sql"))
    called = set(re.findall(r"(\w+)\(", re.sub(r"--.*", "", engine)))
    declared = set(re.findall(r"FUNCTION host\.(\w+)", (SQL / "engine/host.sql").read_text()))
    assert called & functions_in(name) - functions_in("engine") - declared == set()


async def test_the_metrics_are_those_of_the_installed_host(world):
    host, daemon = await registry.require(world.db), world.start()

    async def with_a_backlog():
        text = (await daemon.get("/metrics"))[1]
        return "reconciler_events{" in text and text

    text = await until(with_a_backlog)
    assert set(re.findall(r'event_type="(.*?)"', text)) == set(host.terms.event_types)
    assert set(re.findall(r'_events\{reason="(.*?)"', text)) <= set(host.terms.reasons)
    for other in registry.HOSTS.values():
        for name in other.terms.metrics:
            assert (f"reconciler_{name}" in text) == (other is host), name
