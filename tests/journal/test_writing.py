"""Nothing is removed before it is in the journal, or while the journal cannot be trusted."""

import json
import uuid

import pytest

from reconciler.engine import policy as safety
from reconciler.errors import UsageError
from reconciler.journal import segments
from reconciler.journal.faults import JournalError
from reconciler.journal.location import open_location
from reconciler.journal.tables import JournalTables
from reconciler.sandbox.host import Organization
from reconciler.settings import Settings
from tests.support import iam
from tests.support.bucket import Bucket
from tests.support.docs import snippets
from tests.support.steps import claim
from tests.support.uploads import allow_unsigned_uploads, upload

ENTRIES = "knowledge_lifecycle.cleanup_journal_entries"
SEGMENTS = "knowledge_lifecycle.cleanup_journal_segments"


def entries(folder):
    return [json.loads(line) for path in sorted(folder.rglob("*.jsonl")) for line in path.read_text().splitlines()[1:]]


async def test_a_claim_needs_a_permit_and_gets_only_what_is_written(world, journal):
    await world.deleted()
    assert await world.count(ENTRIES) == 0
    await world.drain()
    event = await world.deleted()

    async with world.queue() as queue:
        state = await JournalTables(queue.call).state()
        queue.admission = state.permit
        assert (await claim(queue)).events == []
        # The writer dies after the commit of the name, and the next one gets the same segment.
        sealed = await JournalTables(queue.call).seal(state.permit, state.newest)
        assert (await claim(queue)).events == [] and await JournalTables(queue.call).seal(
            state.permit, state.newest
        ) == sealed
        await JournalTables(queue.call).written(state.permit, sealed["name"], 1)

        incarnation, time = state.permit.split()
        for permit in (None, "", f"1{incarnation} {time}", f"{incarnation} {float(time) - 31}"):
            queue.admission = permit
            claimed = await claim(queue)
            assert (claimed.events, claimed.gated) == ([], True)
        queue.admission = state.permit
        assert (await claim(queue)).events == [str(event)]


async def test_a_single_run_also_writes_and_cleans_what_is_deleted_meanwhile(world, journal):
    first, second = await world.document(), await world.document()
    delete = f"PERFORM knowledge_lifecycle.delete_document('{world.org.id}', '{world.org.manager}', '{second}')"
    await world.add_trigger("documents", f"OLD.id = '{first}'", delete)
    await world.org.delete_document(first)
    await world.drain(poll_seconds=0.001)
    assert await world.count("documents") == 0
    assert [list(entry["documents"]) for entry in entries(journal)[1:]] == [[str(first)], [str(second)]]


async def test_a_delete_whose_snapshot_is_older_than_the_first_use_is_recorded(world, journal):
    document = await world.document()
    older = await world.in_transaction("repeatable read")
    await world.drain()
    await older.delete_document(document)
    await older.connection.execute("COMMIT")
    await world.drain()
    assert list(entries(journal)[-1]["documents"]) == [str(document)]


@pytest.mark.slow
async def test_a_journal_that_cannot_be_trusted_stops_cleanup_and_says_why(world, journal, tmp_path):
    await world.drain()
    (first,) = journal.rglob("*.jsonl")
    event, whole = await world.deleted(file := world.file()), first.read_bytes()
    name = f"000000000009-{uuid.uuid4()}"
    stranger = segments.encode(segments.Segment(str(uuid.uuid4()), name, "{}"))
    (empty := tmp_path / "empty").mkdir()

    async def stops(complaint, **settings):
        with pytest.raises(JournalError):
            await world.drain(**settings)
        done = await world.cli("replay", "--apply", **settings)
        assert done.code and complaint in done.err

    for path, data, complaint in (
        (journal / "notes.txt", b"", "'notes.txt' is not a segment"),
        (first.with_name("copy.jsonl"), whole, "is not a segment"),
        (journal / segments.path_of(name), stranger, "another database's journal"),
        (journal / segments.path_of(name), stranger[:-2], "is torn"),
        (journal / segments.path_of(name), b"", "is torn"),
        (first, whole[:-5], "is torn"),
    ):
        path.write_bytes(data)
        await stops(complaint)
        path.unlink()
    await stops("lacks segments")
    first.write_bytes(whole)
    await stops("lacks segments", journal=str(empty))
    await stops("No such file", journal=str(tmp_path / "unmounted"))
    await stops("is not set", journal=None)
    (journal / ".partial").rmdir()
    (journal / ".partial").touch()
    await stops("cannot be read or written")
    assert (await world.cli("status", "--json")).json["journal"]["problem"] == "unavailable"
    assert file.exists() and not list(empty.iterdir())
    assert (await world.state(event), (await world.event(event))["attempt_count"]) == (("pending", None), 0)

    (journal / ".partial").unlink()
    await world.drain()
    assert not file.exists() and [entry["kind"] for entry in entries(journal)] == ["start", "delete"]

    for next_journal in (None, str(empty), str(journal)):
        assert (await world.cli("policy", "set", "--no-journal")).code == 0
        event = await world.deleted()
        await world.drain(journal=next_journal)
        await world.receipt(event)


async def test_an_operators_undo_and_hold_are_written_before_they_return(world, journal):
    await safety.set_policy(world.db, {"grace_seconds": 3600})
    await world.drain(database_url=await world.login("worker"))
    other = await Organization.create(world.db)
    await other.delete_kb(await other.add_kb())
    operator = await world.login("operator", "--as-user", world.org.manager)
    who = ("--organization", world.org.id, "--actor", world.org.manager)
    for *command, kind in (
        ("undo", "--event", await world.deleted(), "undo"),
        ("hold", "place", "--name", "case", "hold"),
        ("hold", "release", "--name", "case", "release"),
    ):
        done = await world.cli(*command, *who, database_url=operator)
        assert (done.code, entries(journal)[-1]["kind"]) == (0, kind), done
    assert str(other.id) not in str(entries(journal))


@pytest.mark.slow
async def test_a_command_without_the_journal_waits_for_a_replica_or_says_that_none_came(world, journal):
    await world.drain()
    command = ("hold", "place", "--organization", world.org.id, "--actor", world.org.manager)
    done = await world.cli(*command, journal=None)
    assert done.code == 1 and "not in the journal yet" in done.err
    await world.start().port()
    assert (await world.cli(*command, "--name", "second", journal=None)).code == 0
    assert [entry.get("name") for entry in entries(journal)] == [None, "", "second"]


@pytest.mark.slow
async def test_a_journal_in_a_locked_bucket_needs_only_the_documented_policy(world, s3, monkeypatch):
    bucket = Bucket(s3, ObjectLockEnabledForBucket=True)
    for name, value in iam.role(bucket, policy=snippets("docs/nodease/operations.md", "json")[0]).items():
        monkeypatch.setenv(name, value)
    world.settings |= {"journal": f"s3://{bucket.name}/journal", "s3_endpoint_url": bucket.endpoint}
    await world.drain()
    await world.db.execute(f"CREATE TABLE backup AS TABLE {SEGMENTS}")
    await world.deleted(file := world.file())
    await world.drain()
    assert len(bucket.keys()) == 2 and not file.exists()

    await world.db.execute(f"DELETE FROM {SEGMENTS} WHERE name NOT IN (SELECT name FROM backup)")
    with pytest.raises(JournalError, match="behind"):
        await world.drain()
    assert (await world.cli("replay", "--apply", "--json")).json["lost"]["documents"] == 1
    bucket.put("journal/notes.txt")
    with pytest.raises(JournalError, match="torn or foreign"):
        await world.drain()


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_a_replica_lists_only_the_newest_of_100_000_segments(world, journal):
    await world.drain()
    identity = str(await world.db.fetchval("SELECT journal FROM knowledge_lifecycle.cleanup_journal"))
    sizes = {}
    for number in range(2, 100_001):
        path = journal / segments.path_of(name := f"{number:012}-{uuid.uuid4()}")
        path.parent.mkdir(exist_ok=True)
        sizes[name] = path.write_bytes(segments.encode(segments.Segment(identity, name, '{"kind": "start"}')))
    await world.db.copy_records_to_table(
        "cleanup_journal_segments", schema_name="knowledge_lifecycle", columns=("name", "size"), records=sizes.items()
    )
    await world.drain()

    # Whoever looked into an old folder would stop at this.
    (journal / "000000050/stray").touch()
    event = await world.deleted()
    await world.drain()
    await world.receipt(event)
    assert "stray" in (await world.cli("verify")).out


@pytest.mark.slow
async def test_a_bucket_is_listed_past_its_first_page_and_from_any_number(s3):
    allow_unsigned_uploads(bucket := Bucket(s3))
    names = [f"{number:012}-{uuid.uuid4()}" for number in range(1, 1011)]
    await upload(bucket, [f"j/{segments.path_of(name)}" for name in names])
    async with open_location(Settings(journal=f"s3://{bucket.name}/j", s3_endpoint_url=bucket.endpoint)) as location:
        assert await location.sizes("") == dict.fromkeys(names, 1)
        assert list(await location.sizes("000000000999")) == names[998:]


async def test_a_model_has_no_journal(library_world, tmp_path):
    library_world.settings["journal"] = str(tmp_path / "journal")
    with pytest.raises(UsageError, match="do not apply with a model"):
        await library_world.drain()
    for command in (["replay"], ["doctor"], ["policy", "set", "--no-journal"]):
        done = await library_world.cli(*command)
        assert done.code and "do not apply with a model" in done.out + done.err


@pytest.mark.parametrize(
    "value", ["/app/uploads", "/app/uploads/j", "/app", "/", "s3://b/uploads/j", "s3://b", "s3://c/../j", "gs://c/j"]
)
def test_the_journal_lies_apart_from_the_uploads(value):
    stores = {"local_root": "/app/uploads", "s3_bucket": "b"}
    for allowed in ("/app/uploads2", "s3://b/uploads2/", "s3://c/uploads/", "s3://c/"):
        assert Settings(**stores, journal=allowed).journal == allowed
    with pytest.raises(ValueError, match="journal"):
        Settings(**stores, journal=value)
