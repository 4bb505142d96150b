import re
import tomllib

from reconciler.hosts.model.check import check
from reconciler.hosts.model.draft import draft
from reconciler.hosts.model.draft.text import NO_RULE, as_toml
from reconciler.postgres.connection import connect
from reconciler.settings import Settings
from tests.support.bucket import Bucket
from tests.support.process import run_command

FILES = """
    CREATE SCHEMA "My.App";
    CREATE TABLE "My.App"."a ""b" AS SELECT
        'ROOT/absolute/canary' || n AS "on.disk",
        's3://BUCKET/uploads/canary 100%' || n AS copied,
        'https://BUCKET.s3.amazonaws.com/uploads/canary%20url' || n AS url,
        'relative/canary' || n AS name,
        'uploads/canary_key' || n AS key,
        'canary_location' || n || '.pdf' AS located,
        jsonb_build_object('image', jsonb_build_object('path', 'ROOT/absolute/canary' || n)) AS meta,
        json_build_object('canary' || n, 'ROOT/absolute/canary1', 'list', ARRAY['relative/canary1'])::text AS by_user,
        'relative/canary' || n * 6 AS rarely,
        'relative/canary1' AS picture,
        'relative/canary1' AS reset_token,
        'absent/canary' || n AS absent
    FROM generate_series(1, 6) n;
"""
VECTORS = """
    CREATE EXTENSION vector;
    CREATE TABLE file AS SELECT md5(n::text)::uuid AS id FROM generate_series(1, 3) n;
    CREATE TABLE documents AS SELECT generate_series(1, 3) AS id;
    CREATE TABLE collection AS SELECT 1 AS id;
    ALTER TABLE file ADD PRIMARY KEY (id);
    ALTER TABLE documents ADD PRIMARY KEY (id);
    ALTER TABLE collection ADD PRIMARY KEY (id);
    CREATE TABLE chunk AS SELECT 'file-' || id AS name, '[1]'::vector AS embedding,
        jsonb_build_object('file_id', id, 'page', 1, 'source', 'ROOT/canary.pdf') AS meta FROM file;
    CREATE TABLE nodes (collection_id int REFERENCES collection ON DELETE CASCADE, embedding vector, meta json);
    INSERT INTO nodes SELECT 1, '[1]', json_build_object('document_id', id, 'ref_doc_id', id::text) FROM documents;
    CREATE TABLE cleaned (file_id uuid REFERENCES file ON DELETE CASCADE, embedding vector);
    INSERT INTO cleaned SELECT id FROM file;
    CREATE TABLE stray (embedding vector);
"""


def uncommented(text):
    return re.sub(r"^# (\[|\w+ = )", r"\1", text, flags=re.MULTILINE)


async def test_a_draft_finds_every_form_of_locator_and_check_accepts_it(empty_database, s3, tmp_path):
    bucket, root = Bucket(s3), tmp_path / "root"
    for n in range(1, 7):
        for path in (root / f"absolute/canary{n}", root / f"relative/canary{n}", root / f"canary 100%{n}"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        bucket.put(*(f"uploads/canary{end}" for end in (f" 100%{n}", f" url{n}", f"_key{n}", f"_location{n}.pdf")))
    async with connect(empty_database) as db:
        await db.execute(FILES.replace("ROOT", str(root)).replace("BUCKET", bucket.name))
    settings = {"local_root": root, "s3_bucket": bucket.name, "s3_endpoint_url": bucket.endpoint}
    before = sorted(root.rglob("*")), bucket.keys()

    done = await run_command("model", "draft", database_url=empty_database, **settings)
    assert (done.code, done.err) == (0, "")
    assert tomllib.loads(done.out)["tables"]['My.App.a "b']["files"] == [
        {"at": "{on.disk}"},
        {"at": "{copied}"},
        {"at": "{copied|basename}", "store": "local"},
        {"at": "{url}"},
        {"at": "{name}", "store": "local"},
        {"at": "{key}", "store": "s3"},
        {"at": "uploads/{located}", "store": "s3"},
        {"at": "{meta.image.path}"},
        {"at": "{by_user.*}"},
        {"at": "{by_user.list.*}", "store": "local"},
        {"at": "{picture}", "store": "local"},
    ]
    assert '# at = "{rarely}"' in done.out and done.out.count("`keep`") == 3 and "canary" not in done.out

    (tmp_path / "model.toml").write_text(done.out)
    checked = await run_command(
        "model", "check", tmp_path / "model.toml", "--json", database_url=empty_database, **settings
    )
    assert [rule["found"] for rule in checked.json["rules"]] == [6] * 11
    assert (sorted(root.rglob("*")), bucket.keys()) == before


async def test_a_draft_only_suggests_owners_for_vectors(empty_database, tmp_path):
    (tmp_path / "canary.pdf").touch()
    settings = Settings(local_root=str(tmp_path))
    async with connect(empty_database) as db:
        await db.execute(VECTORS.replace("ROOT", str(tmp_path)))
        found = await draft(db, settings, 60)
        text = as_toml(found)
        assert tomllib.loads(text) == {} and NO_RULE in text
        assert found.vector_tables == ["chunk", "stray"] and '"stray" holds vectors' in text
        assert tomllib.loads(uncommented(text))["tables"] == {
            "chunk": {"files": [{"at": "{meta.source}"}]},
            "file": {
                "rows": [
                    {"table": "chunk", "where": {"name": "file-{id}"}},
                    {"table": "chunk", "where": {"meta.file_id": "{id}"}},
                ]
            },
            "documents": {"rows": [{"table": "nodes", "where": {"meta.ref_doc_id": "{id}"}}]},
        }
        assert [rule.found for rule in (await check(db, settings, uncommented(text), 60)).rules] == [3] * 4
