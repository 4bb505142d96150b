import signal
import uuid

import pytest
import typer

from reconciler.cli.app import app
from reconciler.reasons import Reason
from reconciler.sandbox.host import Organization
from tests.support.process import COMMAND, run_command, until


async def test_status_says_what_is_stuck_why_and_what_to_do(world):
    await world.deleted("../secret-name.pdf")
    await world.deleted("s3://bucket/uploads/secret-name.pdf")
    await world.deleted()
    await world.drain()
    await world.add_event("knowledge_base.purge", created_at="now() - interval '3 hours'")
    await world.add_event("search.reindex", status="'dead_lettered'")

    report = (await world.cli("status", "--json")).json
    assert {name: n for name, n in report["events"]["document.purge"].items() if n} == {
        "retry_scheduled": 1,
        "succeeded": 1,
        "dead_lettered": 1,
    }
    assert report["dead"] == [{"reason": "locator_traversal", "events": 1, "remedy": Reason.LOCATOR_TRAVERSAL.remedy}]
    assert report["oldest_due_age_seconds"] >= 10_800 and report["last_success_at"]
    text = (await world.cli("status")).out
    assert Reason.S3_NOT_CONFIGURED.remedy in text and "3 h" in text and "secret-name" not in text


async def test_watch_refreshes_until_interrupted(world):
    watching = world.start((*COMMAND, "status", "--watch"))
    await until(lambda: "none on record" in watching.output)
    await world.deleted()
    await world.drain()
    await until(lambda: " ago" in watching.output)
    watching.signal(signal.SIGINT)
    await watching.exit_code()
    assert "Traceback" not in watching.output


@pytest.mark.slow
async def test_each_filter_of_the_list(world):
    other = await Organization.create(world.db)
    foreign = await other.delete_kb(await other.add_kb())
    done = await world.org.delete_document(document := await world.document())
    stuck = await world.document("../a.pdf")
    kb_event = await world.org.delete_kb(world.kb)
    await world.drain()
    odd = await world.add_event(safe_reason_code="'written by the host'")
    for filters, expected in (
        ([], [odd, kb_event, done, foreign]),
        (["--organization", other.id.hex.upper()], [foreign]),
        (["--status", "DEAD_LETTERED", "--status", "pending"], [odd, kb_event]),
        (["--reason", "locator_traversal"], [kb_event]),
        (["--reason", "other"], [odd]),
        (["--type", "knowledge_base.purge"], [kb_event, foreign]),
        (["--document", document], [done]),
        (["--document", stuck], [kb_event]),
        (["--knowledge-base", world.kb], [kb_event, done]),
    ):
        assert (await world.cli("events", "list", "--ids", *filters)).out.split() == list(map(str, expected)), filters


async def test_pages_cover_every_event_once_and_ids_lists_them_all(world):
    await world.add_event(count=10_060)
    everything = (await world.cli("events", "list", "--ids")).out.split()
    assert len(set(everything)) == len(everything) == 10_060
    page = (await world.cli("events", "list", "--json", "--after", everything[9999])).json
    last = (await world.cli("events", "list", "--json", "--after", page["next_after"])).json
    assert [event["id"] for event in page["events"] + last["events"]] == everything[10_000:]
    assert last["next_after"] is None
    assert f"--after {everything[49]}" in (await world.cli("events", "list")).out


async def test_show_tells_who_asked_and_what_was_removed_and_keeps_their_text_as_text(world):
    await world.document(file := world.file())
    event = await world.db.fetchval(
        "SELECT knowledge_lifecycle.delete_document($1, $2, $3, $4)",
        *(world.org.id, world.org.manager, await world.document(file), "[red]\x1b[2J\n요청"),
    )
    await world.drain()
    text = (await world.cli("events", "show", event.hex)).out
    for words in (f"by user {world.org.manager}", r"[red]\x1b[2J\n요청", "1 of 5", "3 chunks deleted", "1 object kept"):
        assert words in text
    assert (await world.cli("events", "show", event, "--json")).json["receipt"]["objects_shared"] == 1
    assert (await world.cli("events", "show", uuid.uuid4())).code == 1
    assert (await world.cli("events", "show", "nonsense")).code == 2


@pytest.mark.parametrize("command", ["status", "verify", "events list", "hold list", "grant worker postgres"])
@pytest.mark.slow
async def test_a_database_without_the_product_gets_advice(empty_database, command):
    done = await run_command(*command.split(), database_url=empty_database)
    assert done.code == 1 and "reconciler migrate" in done.err and "Traceback" not in done.err


def test_every_command_has_help_with_an_example():
    commands = [typer.main.get_command(app)]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        assert "Example:\n" in command.help, command.name
    assert len(commands) > 15


async def test_listing_ids_reads_each_event_once_with_an_operators_rights(world):
    await world.add_event(count=21_000)
    url = await world.login("operator", "--as-user", world.org.manager)
    await world.db.execute("SELECT pg_stat_force_next_flush()")
    await world.db.execute("SELECT pg_stat_reset()")
    assert len(set((await world.cli("events", "list", "--ids", database_url=url)).out.split())) == 21_000
    read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'knowledge_ingestion_outbox'"
    assert await until(lambda: world.db.fetchval(read)) < 22_000
