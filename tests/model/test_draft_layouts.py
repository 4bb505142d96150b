"""Drafts for tables and stores that are shaped as real applications shape theirs."""

import shutil
import tomllib
from typing import NamedTuple

import pytest

from reconciler.hosts.model.check import check
from reconciler.hosts.model.draft import draft, inventory
from reconciler.hosts.model.draft.text import as_toml
from reconciler.postgres.connection import connect
from reconciler.settings import Settings
from tests.model.test_draft import uncommented
from tests.support.bucket import Bucket


class Layout(NamedTuple):
    tables: str
    # A query for the objects' names.
    objects: str
    # For each table, its rules as `described` writes them.
    rules: dict
    # Pieces of the comments.
    says: tuple = ()


def table(name, columns, select, rows=6):
    return f"CREATE TABLE {name} ({columns}); INSERT INTO {name} SELECT {select} FROM generate_series(1, {rows}) n;"


def described(rule):
    text = f"under {rule['under']}" if "under" in rule else rule["at"]
    flags = [rule.get("store"), rule.get("optional") and "optional", rule.get("owns") is False and "keeps"]
    return " ".join([text, *filter(None, flags)])


# Every application has tables whose ids match any small number.
BYSTANDERS = table("permission", "id int PRIMARY KEY, name text", "n, 'may ' || n", 60)
BLOBS = table(
    "active_storage_blobs",
    "id bigint PRIMARY KEY, key text, filename text, service_name text",
    "n, left(md5(n::text), 28), 'canary.png', 'local'",
) + table("active_storage_attachments", "id bigint PRIMARY KEY, blob_id bigint REFERENCES active_storage_blobs", "n, n")


def mlflow(address, store=""):
    """`address` is what stands before each path, and `store` what follows each template."""
    return Layout(
        table("experiments", "experiment_id int PRIMARY KEY, artifact_location text", f"n, '{address}' || n", 2)
        + table(
            "runs",
            "run_uuid text PRIMARY KEY, experiment_id int REFERENCES experiments, artifact_uri text, "
            "lifecycle_stage text",
            f"md5(n::text), n % 2 + 1, '{address}' || n % 2 + 1 || '/' || md5(n::text) || '/artifacts', 'active'",
        )
        + table("metrics", "run_uuid text REFERENCES runs, key text", "md5((n % 6 + 1)::text), 'loss'", 12)
        + table(
            "logged_models",
            "model_id text PRIMARY KEY, artifact_location text",
            f"'m-' || md5('m' || n), '{address}1/models/m-' || md5('m' || n) || '/artifacts'",
            2,
        )
        + """CREATE TABLE model_versions (name text, version int, storage_location text, PRIMARY KEY (name, version));
            INSERT INTO model_versions SELECT 'canary', 1, min(artifact_location) FROM logged_models
            UNION ALL SELECT 'canary', 2, artifact_uri || '/model' FROM runs WHERE run_uuid = md5('1');""",
        """SELECT 'PREFIX' || n % 2 + 1 || '/' || md5(n::text) || '/artifacts/' || f
           FROM generate_series(1, 4) n, unnest('{model/MLmodel,canary.txt}'::text[]) f
           UNION ALL SELECT 'PREFIX1/models/' || model_id || '/artifacts/MLmodel' FROM logged_models""",
        {
            "runs": [f"under {{artifact_uri{store} optional"],
            "logged_models": [f"under {{artifact_location{store}"],
            "model_versions": [f"under {{storage_location{store} keeps"],
        },
        ("[[tables.experiments.files]]", "lies inside", 'deleted_when = {lifecycle_stage = "deleted"}'),
    )


PAPERLESS = "id int PRIMARY KEY, filename text, page_count int, deleted_at timestamptz"
ON_DISK = {
    "Rails": Layout(
        BLOBS,
        "SELECT substr(key, 1, 2) || '/' || substr(key, 3, 2) || '/' || key FROM active_storage_blobs",
        {"active_storage_blobs": ["{key|slice:0:2}/{key|slice:2:4}/{key} local"]},
    ),
    "MLflow with paths": mlflow("ROOT/", "}/"),
    "MLflow with file URLs": mlflow("file://ROOT/", "}/"),
    "MLflow behind its server": mlflow("mlflow-artifacts:/", r"|after:mlflow-artifacts\:/}/ local"),
    "Wagtail": Layout(
        table("image", "id int PRIMARY KEY, file text", "n, 'original_images/canary_' || n || '.png'")
        + table(
            "rendition",
            "id int PRIMARY KEY, image_id int REFERENCES image, file text",
            "n, n, 'images/canary_' || n || '.fill-100x100.png'",
        ),
        "SELECT file FROM image UNION ALL SELECT file FROM rendition",
        {"image": ["{file} local"], "rendition": ["{file} local"]},
    ),
    "Django with a folder for each user": Layout(
        table("auth_user", "id int PRIMARY KEY", "n")
        + table("doc", "id int PRIMARY KEY, file text", "n, 'user_' || n || '/canary' || n || '.pdf'"),
        "SELECT file FROM doc UNION ALL SELECT 'user_' || id || '/leaked.pdf' FROM auth_user WHERE id < 3",
        {"doc": ["{file} local"]},
    ),
    "Open WebUI": Layout(
        table(
            "file",
            "id text PRIMARY KEY, filename text, path text",
            "md5(n::text)::uuid, 'canary ' || n || '.wav', 'ROOT/' || md5(n::text)::uuid || '_canary ' || n || '.wav'",
        )
        + table("chat_file", "id int PRIMARY KEY, file_id text", "n, md5(n::text)::uuid"),
        "SELECT id || '_' || filename FROM file UNION ALL SELECT md5('1')::uuid || '_canary 1.json'",
        {"file": ["{path}", "under {id}_ local"]},
        ('reads only a reference to "file"',),
    ),
    "Paperless, where deletes have left gaps": Layout(
        table("documents_document", PAPERLESS, "n * 3 / 2, 'canary ' || n || '.pdf', 1", 10),
        """SELECT 'originals/' || filename FROM documents_document
           UNION ALL SELECT 'thumbnails/' || lpad(id::text, 7, '0') || '.webp' FROM documents_document""",
        {"documents_document": ["originals/{filename} local", "thumbnails/{id|pad:7}.webp local"]},
        ("deleted_when = {deleted_at = {null = false}}",),
    ),
    "Paperless, where any table could be meant": Layout(
        table("documents_document", PAPERLESS, "n"),
        "SELECT 'thumbnails/' || lpad(id::text, 7, '0') || '.webp' FROM documents_document",
        {},
        ('# [[tables.documents_document.files]]\n# at = "thumbnails/{id|pad:7}.webp"', "can match by chance"),
    ),
    "Mastodon": Layout(
        table(
            "media_attachments",
            "id bigint PRIMARY KEY, file_file_name text",
            "CASE WHEN n < 4 THEN n * 17 ELSE 109876543210987000 + n END, left(md5(n::text), 16) || '.png'",
        ),
        r"""SELECT 'media_attachments/files/' || regexp_replace(to_char(id, 'FM999999999000000000'), '...', '\&/', 'g')
                || style || '/' || file_file_name FROM media_attachments, unnest('{original,small}'::text[]) style""",
        {
            "media_attachments": [
                f"media_attachments/files/{{id|pad:9|groups:3}}/{style}/{{file_file_name}} local"
                for style in ("original", "small")
            ]
        },
    ),
    "Synapse": Layout(
        table(
            "local_media_repository",
            "media_id text UNIQUE, media_type text",
            "translate(left(md5(n::text), 24), '0123456789', 'QwErTyUiOp'), 'image/png'",
        ),
        """SELECT format(f, left(media_id, 2), substr(media_id, 3, 2), substr(media_id, 5), length(media_id) + i)
           FROM (SELECT *, row_number() OVER () i FROM local_media_repository) m,
               unnest('{local_content/%s/%s/%s,local_thumbnails/%s/%s/%s/%s-32-crop}'::text[]) f""",
        {
            "local_media_repository": [
                "local_content/{media_id|slice:0:2}/{media_id|slice:2:4}/{media_id|slice:4:} local",
                "under local_thumbnails/{media_id|slice:0:2}/{media_id|slice:2:4}/{media_id|slice:4:}/ local",
            ]
        },
    ),
    "CarrierWave": Layout(
        table(
            "users",
            "id int PRIMARY KEY, role text, photos json",
            "n, 'user', json_build_array('canary.jpg', 'canary_' || n * 100 || '.png')",
        ),
        "SELECT 'uploads/user/' || id || '/' || photo FROM users, json_array_elements_text(photos) photo",
        {"users": ["uploads/user/{id}/{photos.*} local"]},
    ),
    "lists": Layout(
        table(
            "page",
            "id int PRIMARY KEY, scans text[], body jsonb",
            """n, ARRAY['scans/canary' || n, 'scans/canary b' || n],
               jsonb_build_array(jsonb_build_object('image', 'canary' || n || '.png'), '{"text": "Hello"}'::jsonb)""",
        ),
        "SELECT unnest(scans) FROM page UNION ALL SELECT body -> 0 ->> 'image' FROM page",
        {"page": ["{scans.*} local", "{body.*.image} local"]},
    ),
    "web addresses": Layout(
        table("post", "url text", "'https://canary.example/site/media/a' || n || '/canary' || n || '.png?v=' || n")
        + table("scan", "url text", "'file://ROOT/scans/canary' || n")
        + table("doc", "path text", "'papers/canary' || n || '.pdf'")
        + table("citation", "url text", "'https://canary.example/papers/canary' || n || '.pdf'", 3),
        "SELECT substring(url FROM '/media/([^?]*)') FROM post UNION ALL SELECT path FROM doc "
        "UNION ALL SELECT substring(url FROM 'scans/canary.*') FROM scan",
        {
            "post": ["{url|after:/media/|before:?} local"],
            "doc": ["{path} local"],
            "scan": [r"{url|after:file\://}"],
            "citation": [r"{url|after:\://|after:/} local keeps"],
        },
    ),
    "a stem and a replacement": Layout(
        table("video", "id uuid PRIMARY KEY, name text", "md5(n::text)::uuid, 'canary' || md5('v' || n) || '.mov'"),
        """SELECT 'posters/' || replace(name, '.mov', '.jpg') FROM video
           UNION ALL SELECT 'captions/' || replace(id::text, '-', '_') || '.vtt' FROM video""",
        {"video": ["posters/{name|stem}.jpg local", "captions/{id|replace:-:_}.vtt local"]},
    ),
    "folders that are named after their table": Layout(
        table("project", "id int PRIMARY KEY", "n") + table("task", "project_id int REFERENCES project", "n"),
        "SELECT 'projects/' || id || '/' || md5(id::text) FROM project",
        {"project": ["under projects/{id}/ local"]},
    ),
    "folders that two tables match": Layout(
        table("project", "id int PRIMARY KEY", "n") + table("team", "id int PRIMARY KEY", "n"),
        "SELECT id || '/' || md5(id::text) FROM project",
        {},
        ('keys of "team" match too', 'keys of "project" match too', '# under = "{id}/"'),
    ),
    "a tenant's folder above its files": Layout(
        table("tenant", "id uuid PRIMARY KEY", "md5('t' || n)::uuid", 3)
        + table("report", "id uuid PRIMARY KEY, tenant_id uuid", "md5(n::text)::uuid, md5('t' || n % 3 + 1)::uuid"),
        "SELECT tenant_id || '/' || id || '.pdf' FROM report",
        {"report": ["{tenant_id}/{id}.pdf local"]},
        ('what rows of "report" own lies inside',),
    ),
    "a folder whose owner is in another database": Layout(
        table("session", "id int PRIMARY KEY, workspace_uuid uuid, flag text", "n + 900, md5(n::text)::uuid, 'fr'"),
        "SELECT workspace_uuid || '/' || md5('f' || id) FROM session UNION SELECT 'flags/fr.png'",
        {},
        ("may belong to something else",),
    ),
    "pictures that rows only choose from": Layout(
        table("member", "id int PRIMARY KEY, country text", "n, (ARRAY['de', 'fr', 'kr', 'pe'])[n]", 4),
        "SELECT 'flags/' || country || '.png' FROM member",
        {},
        ('# at = "flags/{country}.png"',),
    ),
    "a value of another table in the path": Layout(
        table("account", "slug text", "'canary'", 1) + table("report", "id uuid PRIMARY KEY", "md5(n::text)::uuid"),
        "SELECT 'reports/canary/2031/' || id || '.pdf' FROM report",
        {},
        ('named like "reports/*/*/{id}.pdf"',),
    ),
    "nothing": Layout(
        "",
        "SELECT 'thumbnails/canary/' || n + 1000 || '.png' FROM generate_series(1, 4) n",
        {},
        ("No rule explains 4 of the 4 objects listed in the local store", '4 like "thumbnails/*/N.png"'),
    ),
}


async def faults_of(db, layout, settings, put):
    """What is wrong with the layout's draft."""
    tables = layout.tables.replace("ROOT", settings.local_root or "").replace("BUCKET", settings.s3_bucket or "")
    await db.execute(
        f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; SET search_path = public; {BYSTANDERS}{tables}"
    )
    put(
        [
            name.replace("PREFIX", settings.s3_prefix * bool(settings.s3_bucket))
            for (name,) in await db.fetch(layout.objects)
        ]
    )
    text = as_toml(await draft(db, settings, 60))
    rules = {
        name: sorted(map(described, each["files"])) for name, each in tomllib.loads(text).get("tables", {}).items()
    }
    faults = [f"it lacks {piece}" for piece in layout.says if piece not in text]
    if rules != {name: sorted(each) for name, each in layout.rules.items()}:
        faults.append(f"its rules are {rules}")
    if "canary" in text:
        faults.append("it shows a value")
    if rules:
        report = await check(db, settings, text, 60)
        faults += [each.detail for each in report.warnings] + [each for each in report.rules if not each.found]
    if "# [[" in text:
        await check(db, settings, uncommented(text), 60)
    return [*faults, text] if faults else []


def volume(root):
    def put(names):
        shutil.rmtree(root, ignore_errors=True)
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).touch()

    return Settings(local_root=str(root)), put


def assert_none(faults):
    assert not any(faults.values()), "\n".join(f"{name}: {fault}" for name, each in faults.items() for fault in each)


@pytest.mark.slow
async def test_a_draft_infers_each_layout_of_a_volume_and_only_suggests_what_is_doubtful(empty_database, tmp_path):
    async with connect(empty_database) as db:
        assert_none({name: await faults_of(db, each, *volume(tmp_path / "root")) for name, each in ON_DISK.items()})


@pytest.mark.slow
async def test_a_draft_infers_the_layouts_of_a_bucket(empty_database, s3):
    rails = Layout(BLOBS, "SELECT key FROM active_storage_blobs", {"active_storage_blobs": ["{key} s3"]})
    layouts = [("/", rails), ("uploads/", mlflow("s3://BUCKET/uploads/", "}/"))]
    users = ON_DISK["CarrierWave"]._replace(rules={"users": ["uploads/user/{id}/{photos.*} s3"]})
    faults = {}
    async with connect(empty_database) as db:
        for number, (prefix, layout) in enumerate([*layouts, ("uploads/", users)]):
            bucket = Bucket(s3)
            settings = Settings(s3_bucket=bucket.name, s3_endpoint_url=bucket.endpoint, s3_prefix=prefix)
            faults[number] = await faults_of(db, layout, settings, lambda keys, bucket=bucket: bucket.put(*keys))
    assert_none(faults)


@pytest.mark.slow
async def test_a_draft_looks_up_what_a_bounded_listing_does_not_show(empty_database, tmp_path, monkeypatch):
    monkeypatch.setattr(inventory, "LISTED", 4)
    cut_short = ("a draft lists only the first 4 objects",)
    layouts = {
        "Rails": ON_DISK["Rails"]._replace(says=(*cut_short, "6 of 6")),
        "MLflow": ON_DISK["MLflow with paths"]._replace(says=cut_short),
    }
    async with connect(empty_database) as db:
        assert_none({name: await faults_of(db, each, *volume(tmp_path / "root")) for name, each in layouts.items()})
