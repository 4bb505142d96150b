"""A proof says "erased" only when nothing is left, and says so for good."""

import os
import shlex
import subprocess
import uuid

import pytest

from reconciler.engine import policy, proofs
from reconciler.hosts.nodease import operations as nodease
from reconciler.sandbox.host import Organization
from tests.support import host_rows
from tests.support.docs import ROOT, snippets
from tests.support.process import COMMAND, environment
from tests.support.proofs import proof, reasons, row_reasons
from tests.support.s3_proxy import error

PROOFS = "knowledge_lifecycle.cleanup_proofs"
TABLES = """
CREATE TABLE note (id int PRIMARY KEY, owner text, picture text, body text);
CREATE TABLE file (id uuid PRIMARY KEY, path text);
CREATE TABLE link (note_id int, file_id uuid, PRIMARY KEY (note_id, file_id));
CREATE TABLE pin (file_id uuid);
CREATE TABLE preview (file_id uuid REFERENCES file ON DELETE CASCADE, path text);
"""
MODEL = """
[tables.note]
tenant = "owner"
files = [{ at = "{picture}", store = "local", keep = ["default.png"] }]
rows = [{ table = "link", where = { note_id = "{id}" } }]
[tables.link]
rows = [{ table = "file", where = { id = "{file_id}" }, unless = ["pin.file_id"], unless_mentioned = ["note.body"] }]
[tables.pin]
rows = [{ table = "file", where = { id = "{file_id}" }, unless = ["link.file_id"] }]
[tables.file]
files = [{ at = "{path}", store = "local" }]
[tables.preview]
files = [{ at = "{path}", store = "local" }]
"""


async def grow_old(world, days):
    """Only what is compared with the clock."""
    await world.db.execute(
        f"""UPDATE {world.events_table} SET updated_at = updated_at - interval '{days} d';
            UPDATE {PROOFS} SET at = at - interval '{days} d'"""
    )


async def test_every_erased_document_has_a_proof_that_outlives_its_event(world):
    org, db = world.org, world.db
    member = await host_rows.add_member(org, "manager")
    alone, before_its_kb, with_its_kb = [await world.document(world.file(f"secret{n}.pdf")) for n in range(3)]
    for document in (alone, before_its_kb):
        await Organization(db, org.id, member).delete_document(document)
    await db.execute(
        "UPDATE knowledge_ingestion_outbox SET next_retry_at = now() + '1 h' WHERE target_ref ->> 'document_id' = $1",
        str(before_its_kb),
    )
    await org.delete_kb(world.kb)
    assert await reasons(db, "document", alone, with_its_kb) == [{"hidden", "unfinished"}] * 2
    await world.drain()
    await db.execute("UPDATE knowledge_ingestion_outbox SET next_retry_at = now() WHERE status = 'pending'")
    await world.drain()
    await grow_old(world, 45)
    await world.drain()
    assert await world.events() == 0

    for document, actor in ((alone, member), (before_its_kb, member), (with_its_kb, org.manager)):
        found = await proof(db, "document", document)
        assert (found["reasons"], found["dependent_rows"], found["outcomes"]) == ({}, 3, {"deleted": 1})
        assert [request["actor"] for request in found["requests"]] == [str(actor)]
    for kind, id in (("knowledge_base", world.kb), ("organization", org.id)):
        found = await proof(db, kind, id)
        assert (found["erased"], found["erased_rows"]) == (True, {"document": 3, "knowledge_base": 1})
        assert await reasons(db, kind, uuid.uuid4()) == [{"unknown"}]
    assert await reasons(db, "document", world.kb) == [{"unknown"}]
    assert await world.count(f"{PROOFS} p", "p::text LIKE '%secret%'") == 0

    await org.add_document(await org.add_kb(), id=alone)
    assert await reasons(db, "document", alone) == [{"in_use_again"}]
    assert await reasons(db, "organization", org.id) == [{"live"}]


async def test_a_proof_waits_for_its_very_object_and_what_is_kept_never_expires(world):
    org, db = world.org, world.db
    file, namesake = world.file("a b.pdf"), world.file("A+b.pdf")
    shared, last, other = [await world.document(each) for each in (file, "./a b.pdf", namesake)]
    lost, undone, blocked = [await world.document(each) for each in ("/elsewhere/a.pdf", None, world.file())]
    await db.execute(
        "SELECT knowledge_lifecycle.undo_delete($1, $2, $3)", org.id, org.manager, await org.delete_document(undone)
    )
    await org.delete_document(shared)
    dead = await org.delete_document(lost)
    await world.drain()
    assert await reasons(db, "document", shared, lost, undone) == [{"shared"}, {"hidden", "unfinished"}, {"live"}]

    await db.execute("SELECT knowledge_lifecycle.redrive($1, $2, $3, NULL, true)", org.id, org.manager, dead)
    await org.delete_document(other)
    await world.drain()
    assert await reasons(db, "document", shared, lost, other) == [{"shared"}, {"abandoned"}, set()]
    assert (await proof(db, "document", lost))["dependent_rows"] == 3

    # So many chunks need a second transaction, by which time the locator is gone.
    await org.add_chunks(blocked, 300)
    for document in (last, blocked):
        await org.delete_document(document)
    await world.drain(max_rows_per_second=1000)
    assert await reasons(db, "document", shared, last, blocked) == [set()] * 3
    assert await world.count(PROOFS, "subject = $1", blocked) > 1
    found = await proof(db, "document", blocked)
    assert (found["dependent_rows"], found["outcomes"]) == (303, {"deleted": 1})

    # The name comes back, and the earlier removal says nothing of the new object.
    again, _ = [await world.document(world.file("a b.pdf")) for _ in range(2)]
    await org.delete_document(again)
    await world.drain()
    await grow_old(world, 3)
    await policy.set_policy(db, {"keep_proofs_seconds": 4 * 86_400})
    await world.drain()
    assert await reasons(db, "document", shared, again) == [set(), {"shared"}]
    await grow_old(world, 3)
    await world.drain()
    await world.drain()
    assert await reasons(db, "document", shared, last, again, lost) == [{"unknown"}] * 2 + [{"shared"}, {"abandoned"}]


async def test_a_rows_proof_follows_its_chain_to_the_end(application):
    app = application
    await app.install(MODEL, TABLES)
    files = [uuid.UUID(int=0xABC0 + n) for n in range(5)]
    app.put("default.png", "old.png", "p.png", *map(str, range(5)))
    await app.app.executemany("INSERT INTO file VALUES ($1, $2)", [(id, str(n)) for n, id in enumerate(files)])
    await app.app.execute(
        f"""INSERT INTO note VALUES (1, 'ann', 'default.png'), (2, 'bob', NULL), (3, 'bob', NULL), (4, 'cy', NULL),
                (5, 'cy', NULL), (6, 'cy', NULL);
            INSERT INTO note VALUES (8, 'di', 'old.png', '{files[2]}'), (9, 'di', '3', NULL);
            INSERT INTO link VALUES (1, '{files[0]}'), (2, '{files[1]}'), (3, '{files[1]}'), (4, '{files[2]}'),
                (5, '{files[3]}'), (6, '{files[4]}');
            INSERT INTO pin VALUES ('{files[4]}');
            UPDATE note SET picture = 'p.png' WHERE id = 8;
            INSERT INTO preview VALUES ('{files[1]}', 'p.png');
            DELETE FROM note WHERE id IN (1, 2, 4, 5, 6)"""
    )
    assert await row_reasons(app, "note", 1, 7) == [{"unfinished"}, {"unknown"}]
    await app.clean()
    assert await row_reasons(app, "note", 1, 2, 4) == [set(), {"still_owned"}, {"mentioned"}]
    assert await row_reasons(app, "note", 5, 6, 8) == [{"shared"}, {"linked"}, {"live"}]
    assert await row_reasons(app, "public.file", str(files[0]).upper(), "no uuid") == [set(), {"unknown"}]

    # The preview goes by a cascade, and its object is the picture of a live note.
    await app.app.execute("DELETE FROM note WHERE id IN (3, 9)")
    await app.clean()
    assert await row_reasons(app, "note", 2, 3, 5) == [{"shared"}, {"shared"}, set()]
    await app.app.execute("DELETE FROM note; DELETE FROM pin")
    await app.clean()
    await app.clean()
    assert await row_reasons(app, "note", 2, 3, 4, 6, 8) == [set()] * 5 and app.files() == {"default.png"}

    await app.app.execute("INSERT INTO note VALUES (1, 'ann')")
    assert await row_reasons(app, "note", 1) == [{"in_use_again"}]
    tenants = [await proofs.read(app.db, "organization", "prove_tenant($1)", each) for each in ("ann", "bob", "eve")]
    assert [set(each["reasons"]) for each in tenants] == [{"live"}, set(), {"unknown"}]


async def test_a_proof_follows_rows_that_someone_else_removed_first(application):
    app = application
    await app.install(MODEL, TABLES.replace("PRIMARY KEY (note_id, file_id)", "id serial PRIMARY KEY"))
    cited, common = uuid.uuid4(), uuid.uuid4()
    app.put("cited", "common")
    await app.app.execute(
        f"""INSERT INTO note VALUES (1), (2), (3); INSERT INTO note VALUES (9, 'di', 'common', '{cited}');
            INSERT INTO file VALUES ('{cited}', 'cited'), ('{common}', 'common');
            INSERT INTO link VALUES (1, '{cited}'), (2, '{common}'), (3, '{common}'); DELETE FROM note WHERE id < 9"""
    )
    await app.clean()
    assert await row_reasons(app, "note", 1, 2, 3) == [{"mentioned"}, {"shared"}, {"shared"}]
    await app.app.execute("DELETE FROM file; UPDATE note SET picture = NULL")
    await app.clean()
    assert await row_reasons(app, "note", 1, 2, 3) == [set()] * 3 and not app.files()


async def test_a_chain_that_left_something_does_not_expire_and_other_gaps_are_named(application):
    app = application
    await app.install(MODEL, TABLES)
    file, stuck = uuid.uuid4(), uuid.uuid4()
    app.put("a")
    await app.app.execute(
        f"""INSERT INTO note VALUES (1, 'ann', NULL), (2, 'ann', NULL), (3, 'bob', 'a'), (4, 'cy', NULL);
            INSERT INTO file VALUES ('{file}', 'a'), ('{stuck}', '/elsewhere/a'); INSERT INTO note VALUES (5, 'ann');
            INSERT INTO link VALUES (1, '{file}'), (5, '{stuck}'); DELETE FROM note WHERE id IN (1, 4, 5)"""
    )
    await app.drain()
    await app.db.execute(f"UPDATE {PROOFS} SET at = at - interval '2 d', requested_at = requested_at - interval '3 d'")
    await policy.set_policy(app.db, {"keep_proofs_seconds": 86_400})
    await app.app.execute("DELETE FROM note WHERE id = 2")
    await app.drain()
    tenant = await proofs.read(app.db, "organization", "prove_tenant($1)", "ann")
    assert set(tenant["reasons"]) == {"shared", "unfinished"}
    assert await row_reasons(app, "note", 1, 2, 4) == [{"shared", "expired"}, set(), {"unknown"}]

    await app.app.execute("DELETE FROM note")
    await app.install(MODEL.replace("{picture}", "{body}"))
    await app.drain()
    await app.app.execute("ALTER TABLE note RENAME body TO text")
    assert await row_reasons(app, "note", 3) == [{"skipped", "database_fault"}]


async def test_a_shared_key_completes_in_any_spelling_unless_versions_are_kept(world, bucket):
    keys = ("uploads/a b+é.pdf", "uploads/kept.pdf")
    bucket.set_versioning()
    bucket.put(*keys)
    first = [await world.document(bucket.url(key)) for key in keys]
    last = [await world.document(each) for each in (f"s3://{bucket.name}/{keys[0]}", keys[1])]
    for document in first:
        await world.org.delete_document(document)
    await world.drain()
    assert await reasons(world.db, "document", *first) == [{"shared"}] * 2
    for document, versions in zip(last, (None, "keep"), strict=True):
        await world.org.delete_document(document)
        await world.drain(s3_versions=versions)
    assert await reasons(world.db, "document", *first, *last) == [set(), {"version_kept"}] * 2
    assert set(bucket.versions()) == {keys[1]}


async def test_a_key_that_only_proofs_use_can_be_renamed_or_dropped(application):
    app = application
    await app.install(
        '[tables.t]\nfiles = [{ at = "{path}", store = "local" }]', "CREATE TABLE t (id int PRIMARY KEY, path text)"
    )
    app.put("1", "2", "3", "4")
    await app.app.execute(
        """INSERT INTO t SELECT n, n FROM generate_series(1, 4) n; DELETE FROM t WHERE id = 1;
           ALTER TABLE t RENAME id TO number; DELETE FROM t WHERE number = 2;
           UPDATE t SET number = 5, path = NULL WHERE number = 3"""
    )
    await app.clean()
    assert await row_reasons(app, "t", 1, 2, 3, 4) == [set(), set(), {"unknown"}, {"live"}]
    await app.app.execute("ALTER TABLE t DROP number; UPDATE t SET path = path; DELETE FROM t")
    await app.clean()
    done = await app.cli("proof", "--table", "t", "--key", "4")
    assert (app.files(), done.code) == (set(), 1) and "no primary key" in done.err


async def test_offboarding_respects_holds_and_logins_and_can_be_undone(world):
    org, db = world.org, world.db
    document = await world.document(world.file())
    stranger = await Organization.create(db)
    await stranger.add_kb()
    command = ("delete", "--organization", org.id, "--actor", org.manager, "--everything")
    hold = ("--organization", org.id, "--actor", org.manager, "--knowledge-base", await org.add_kb())
    await world.cli("hold", "place", *hold)
    before = await host_rows.everything(db)
    assert (await world.cli(*command)).code == 2
    assert "legal_hold" in (await world.cli(*command, "--yes")).err
    assert await host_rows.everything(db) == before
    await world.cli("hold", "release", *hold)

    gateway = await world.connect(await world.login("gateway"))
    operator = await world.connect(await world.login("operator", "--as-user", stranger.manager))
    query = "SELECT knowledge_lifecycle.delete_everything($1, $2)"
    assert await host_rows.sqlstate(gateway.execute(query, org.id, await host_rows.add_member(org))) == "KL403"
    await db.execute("UPDATE organization SET is_active = false WHERE id = $1", org.id)
    assert await host_rows.sqlstate(gateway.execute(query, org.id, org.manager)) == "KL404"
    for event in await db.fetchval(query, org.id, org.manager):
        await nodease.undo(db, org.id, org.manager, event, None)
    assert await reasons(db, "document", document) == [{"live"}]
    assert await reasons(operator, "document", document) == [{"unknown"}]

    assert len((await world.cli(*command, "--yes", "--json")).json["events"]) == 2
    await world.drain()
    assert await reasons(db, "organization", org.id, stranger.id) == [set(), {"live"}]
    assert (
        await reasons(operator, "document", document) + await reasons(operator, "knowledge_base", world.kb)
        == [{"unknown"}] * 2
    )
    assert await host_rows.sqlstate(proof(operator, "organization", org.id)) == "KL404"
    assert await world.count("audit_logs", "action = 'knowledge.delete.everything'") == 2


def run_blocks(world, blocks, **variables):
    done = subprocess.run(
        ["bash", "-ec", f'reconciler() {{ {shlex.join(COMMAND)} "$@"; }}\n{"".join(blocks)}'],
        env=environment(world.settings | variables | {"PYTHONPATH": ROOT, "PATH": os.environ["PATH"]}),
        capture_output=True,
        text=True,
        timeout=150,
    )
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
async def test_the_runbook_proves_an_erasure_and_offboards_an_organization(world, application):
    blocks = snippets("docs/nodease/operations.md#prove-an-erasure", "sh")
    blocks += snippets("docs/guides/prove-an-erasure.md", "sh")
    org, document = world.org, await world.document(world.file("secret.pdf"))
    await org.delete_kb(world.kb)
    await world.drain()
    await grow_old(world, 45)
    archived, managed = await org.add_kb(), await org.add_kb()
    for kb in (archived, managed):
        await org.add_document(kb, str(world.file()))
    await host_rows.make_source_managed(org, managed)
    await world.db.execute("UPDATE knowledge_bases SET lifecycle_state = 'archived' WHERE id = $1", archived)
    await world.db.execute("UPDATE organization SET is_active = false")
    with_model = [block for block in blocks if "--table" in block]
    out = run_blocks(
        world,
        [block for block in blocks if block not in with_model],
        DOCUMENT=document,
        KB=world.kb,
        ORG=org.id,
        ME=org.manager,
    )
    assert out.count("Result: ERASED") == 2 and f"by the user {org.manager}" in out and "Backups" in out
    assert "Keep proofs:  1095d" in out and "secret" not in out
    assert (await world.count("knowledge_bases"), list(world.root.glob("*.pdf"))) == (0, [])

    app, key = application, uuid.uuid4()
    await app.install(MODEL, TABLES)
    app.put("a")
    await app.app.execute(
        f"""INSERT INTO note VALUES (1, 'ann'); INSERT INTO file VALUES ('{key}', 'a');
            INSERT INTO link VALUES (1, '{key}'); DELETE FROM note"""
    )
    await app.clean()
    assert run_blocks(app, with_model, KEY=key, TENANT="ann").count("Result: ERASED") == 2


@pytest.mark.slow
async def test_a_look_up_reads_few_of_many_proofs(world):
    db = world.db
    shared, last = [await world.document(world.file("a.pdf")) for _ in range(2)]
    for delete in (world.org.delete_document(shared), world.org.delete_kb(world.kb)):
        await delete
        await world.drain()
    await db.execute(
        f"""INSERT INTO {PROOFS} (
                requested_at, claimed_at, subject, knowledge_base, object, erased, kind, cause, organization, outcome)
            SELECT now(), now(), md5(n::text)::uuid, md5((n / 100)::text)::uuid, md5(n || 'o')::uuid, true, 'document',
                'request', CASE n % 2 WHEN 0 THEN '{world.org.id}' ELSE md5((n / 100)::text)::uuid::text END, 'deleted'
            FROM generate_series(1, 300000) n;
            ANALYZE {PROOFS}"""
    )
    small = await db.fetchval("SELECT md5('7')::uuid")
    read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'cleanup_proofs'"
    async with db.transaction(isolation="read_committed"):
        before = await db.fetchval(read)
        for kind, id in (
            ("document", shared),
            ("document", last),
            ("knowledge_base", world.kb),
            ("organization", small),
        ):
            assert await reasons(db, kind, id) == [set()]
        assert 50 <= await db.fetchval(read) - before < 200


async def test_a_role_that_cannot_look_proves_nothing_of_a_url_with_two_readings(world, bucket, proxy):
    async def refuse(request):
        return error(403, "AccessDenied") if request.operation == "head_object" else None

    bucket.put("uploads/a%20b.pdf", "uploads/c.pdf")
    documents = [await world.document(bucket.url("uploads/") + name) for name in ("a%20b.pdf", "c.pdf")]
    for document in documents:
        await world.org.delete_document(document)
    proxy.rule = refuse
    await world.drain()
    assert await reasons(world.db, "document", *documents) == [{"unverified"}, set()]
