"""Any number of stores, each with all that the first two have."""

import asyncio

import pytest
from aiohttp import web

from reconciler.hosts.model.check import check
from reconciler.postgres.connection import connect
from reconciler.reasons import Reason
from reconciler.schema.migrate import migrate
from reconciler.settings import Settings
from reconciler.stores.local import mounts
from reconciler.stores.locators import Declared, Locator
from reconciler.stores.stores import parser_for
from tests.support import backups, servers
from tests.support.bucket import Bucket
from tests.support.iam import role
from tests.support.markers import markers
from tests.support.process import until
from tests.support.proofs import row_reasons
from tests.support.s3_proxy import error, s3_proxy

RULES = "SELECT id FROM knowledge_lifecycle.model_rules"


def tables(*names):
    return "".join(f"CREATE TABLE {name} (id serial PRIMARY KEY, path text);" for name in names)


def model(**stores):
    """For each table, the store of its files."""
    rule = '[tables.{}]\nfiles = [{{ at = "{{path}}"{} }}]\n'
    return "".join(rule.format(table, f', store = "{store}"' if store else "") for table, store in stores.items())


def add_volume(app, name, *files):
    (root := app.root.with_name(name)).mkdir()
    for each in files:
        (root / each).touch()
    app.settings[f"store_{name}_url"] = f"file://{root}"
    return root


def names(root):
    return {path.name for path in root.iterdir() if not path.name.startswith(".")}


async def insert(app, table, *paths):
    await app.app.execute(f"INSERT INTO {table} (path) SELECT unnest($1::text[])", list(map(str, paths)))


def test_a_path_or_a_url_finds_its_store():
    parser = parser_for(
        Settings(
            store_a_url="file:///a",
            store_b_url="file:///b",
            store_x_url="s3://files/x",
            store_y_url="s3://files/y?endpoint=http://127.0.0.1:1",
        )
    )
    for text, store, expected in [
        ("/b/f", "", Locator("b", "f")),
        ("/b/f", "a", Locator("b", "f")),
        ("f", "b", Locator("b", "f")),
        ("s3://files/y/f", "x", Locator("y", "y/f")),
        ("http://127.0.0.1:1/files/y/f", "", Locator("y", "y/f")),
        ("/b", "", Reason.LOCATOR_IS_ROOT),
        ("/c/f", "a", Reason.LOCATOR_OUTSIDE_ROOT),
        ("s3://files/y/", "", Reason.LOCATOR_IS_ROOT),
        ("http://127.0.0.1:1/files/z/f", "", Reason.LOCATOR_OUTSIDE_PREFIX),
        ("y/f", "x", Reason.LOCATOR_OUTSIDE_PREFIX),
        *((text, "c", Reason.STORE_NOT_CONFIGURED) for text in ("f", "/c/f", "s3://c/f", "https://127.0.0.1/f")),
        ("/c/f", "local", Reason.VOLUME_NOT_CONFIGURED),
    ]:
        assert parser.parse(Declared(text, store)) == expected, (text, store)
    assert parser.parse("/b/f") == Locator("b", "f")


def test_a_bind_mount_lies_where_its_source_does(tmp_path, monkeypatch):
    """Mounting needs privileges, so the kernel's table is given."""
    (root := tmp_path.resolve() / "root").mkdir()
    monkeypatch.setattr(mounts, "mount_id", lambda _: b"2")
    table = [
        [b"2", b"1", b"8:1", b"/claim/media", bytes(root.parent)],
        [b"3", b"2", b"8:2", b"/thumbs", bytes(root / "small")],
        [b"4", b"1", b"8:3", b"/", b"/elsewhere"],
    ]
    monkeypatch.setattr(mounts, "_mount_table", lambda: table)
    assert mounts.places(str(root)) == {f"{root}/", "8:1 /claim/media/root/", "8:2 /thumbs/"}


async def test_each_volume_loses_its_own_files_and_live_rows_protect_in_the_right_one(application):
    app = application
    a, b = add_volume(app, "a", "same", "absolute"), add_volume(app, "b", "same", "absolute", "found")
    (b / "room").mkdir()
    (b / "room/linked").touch()
    (a / "door").symlink_to(b / "room")
    await app.install(model(ta="a", tb="b", anywhere=None), tables("ta", "tb", "anywhere"))
    await insert(app, "ta", "same", "door/linked")
    await insert(app, "anywhere", b / "absolute")
    await insert(app, "tb", "same", "absolute", "room/linked", a / "absolute", b / "found")
    await app.app.execute("DELETE FROM tb")
    await app.clean(local_root=None)
    assert (names(a), names(b), names(b / "room")) == ({"same", "door"}, {"absolute", "room"}, {"linked"})


@pytest.mark.slow
async def test_a_rule_whose_store_is_missing_is_told_everywhere_and_waits(application, tmp_path):
    app, setting = application, "RECONCILER_STORE_MEDIA_URL"
    await app.app.execute(tables("doc", "photo"))
    (file := tmp_path / "model.toml").write_text('min_age = "0s"\n' + model(doc="local", photo="media"))
    for command in (("model", "check", file), ("migrate", "--model", file)):
        done = await app.cli(*command)
        assert done.code == 0 and 'The store "media" is not configured' in done.out and setting in done.out, done
    await app.install(None)
    app.put("a")
    await insert(app, "doc", "a")
    await insert(app, "photo", "b")
    await app.app.execute("DELETE FROM doc; DELETE FROM photo")
    assert setting in (await app.cli("run", "--once")).out
    assert (app.files(), await app.states()) == (set(), [("retry_scheduled", "store_not_configured")])
    done = await app.cli("doctor", "--json", database_url=await app.login("worker"))
    assert done.code == 1 and [each["fix"] for each in done.json["findings"] if each["check"] == "stores"] == [
        f"Set {setting}."
    ]

    await app.db.execute("UPDATE knowledge_lifecycle.cleanup_events SET next_retry_at = now() + '1 h' WHERE retryable")
    media = add_volume(app, "media", "b")
    daemon = app.start()
    await until(lambda: not names(media))
    metrics = (await daemon.get("/metrics"))[1]
    for label in ('store_paused{store="media"}', 'store_not_ours{store="media"}', '"mounts_media"', '"mounts_local"'):
        assert label in metrics


@pytest.mark.slow
async def test_a_model_of_rows_needs_no_store(application):
    app = application
    app.settings["local_root"] = None
    rule = '[tables.doc]\nrows = [{ table = "chunk", where = { path = "{path}" } }]'
    await app.install(rule, tables("doc", "chunk"))
    for table in ("doc", "chunk"):
        await insert(app, table, "a")
    await app.app.execute("DELETE FROM doc")
    await app.clean()
    assert await app.count("chunk") == 0 and (await app.cli("doctor")).code == 0

    await app.install(f'{rule}\nfiles = [{{ at = "{{path}}", store = "local" }}]')
    done = await app.cli("run", "--once")
    assert done.code == 2 and "RECONCILER_LOCAL_ROOT" in done.err


@pytest.mark.slow
@pytest.mark.parametrize("known_to", ["migrate", "daemon"])
async def test_a_store_with_another_name_keeps_its_rules_work_and_proofs(application, known_to):
    app = application

    async def install(**stores):
        await migrate(app.load(), print, 'min_age = "0s"\n' + model(**stores))

    await app.install(model(doc="local"), tables("doc"))
    if known_to == "migrate":
        await install(doc="local")
    app.put("pending", "live", "erased")
    await insert(app, "doc", "pending", "live", "erased")
    if known_to == "daemon":
        await app.app.execute("DELETE FROM doc WHERE id = 3")
        await app.clean()
    await app.app.execute("DELETE FROM doc WHERE id <> 2")
    ids = await app.values(RULES)

    app.settings |= {"local_root": None, "store_media_url": f"file://{app.root}"}
    await app.drain()
    assert set(await app.states()) == {("retry_scheduled", "volume_not_configured")}
    await install(doc="media")
    await app.drain()
    assert (await app.values(RULES), app.files(), await app.states()) == (ids, {"live"}, [])
    assert await row_reasons(app, "doc", 1, 3) == [set(), set()]
    await migrate(Settings(database_url=app.dsn), print)
    assert await app.values(RULES) == ids

    add_volume(app, "other", "live")
    await install(doc="other")
    assert await app.values(RULES) != ids


async def test_evidence_names_the_store_in_which_a_column_finds_its_objects(application):
    app = application
    media = add_volume(app, "media", "first-photo.jpg")
    await app.app.execute(tables("doc", "other"))
    await insert(app, "doc", media / "first-photo.jpg")
    await insert(app, "other", "first-photo.jpg")
    async with connect(app.dsn) as db:
        (found,) = (await check(db, app.load(), model(doc=None), 60)).evidence
    assert 'store = "media"' in "".join(found.lines)


@pytest.mark.slow
async def test_each_bucket_has_its_own_credentials_and_no_key_shows_anywhere(application, s3, tmp_path):
    app, buckets = application, {name: Bucket(s3) for name in ("keyed", "profiled", "denied")}
    profile = "".join(f"{name.lower()} = {value}\n" for name, value in role(buckets["profiled"]).items())
    (credentials := tmp_path / "credentials").write_text(f"[second]\n{profile}")
    for name, bucket in buckets.items():
        bucket.put("uploads/a")
        app.settings[f"store_{name}_url"] = f"s3://{bucket.name}/uploads/?endpoint={bucket.endpoint}"
    app.settings["store_profiled_url"] += "&profile=second"
    app.settings |= {
        "store_keyed_key": f"{servers.ACCESS_KEY}:{servers.SECRET_KEY}",
        "store_denied_key": "hunter2:hunter2",
        "store_rag_url": await app.login(),
        "log_level": "debug",
        "AWS_SHARED_CREDENTIALS_FILE": credentials,
        "AWS_SECRET_ACCESS_KEY": "wrong",
    }
    app.settings |= {
        "store_rag_url": app.settings["store_rag_url"].replace(":password", ""),
        "store_rag_key": "hunter2",
    }
    await app.install(model(**{name: name for name in buckets}), tables(*buckets))
    for name in buckets:
        await insert(app, name, "uploads/a")
        await app.app.execute(f"DELETE FROM {name}")
    commands = [("run", "--once"), ("doctor", "--json"), ("adopt-volume", "--store", "rag")]
    done = [await app.cli(*command) for command in commands]
    assert [bucket.keys() for bucket in buckets.values()] == [set(), set(), {"uploads/a"}]
    assert await app.states() == [("retry_scheduled", "s3_denied")]
    assert "RECONCILER_STORE_RAG_KEY" in done[2].err
    failing = {each["check"] for each in done[1].json["findings"] if each["level"] == "problem"}
    assert "iam_denied" in failing and not any(each.endswith(("keyed", "profiled")) for each in failing)
    shown = "".join(each.out + each.err for each in done) + (await backups.dump(app.dsn)).decode(errors="replace")
    assert "hunter2" not in shown and servers.SECRET_KEY not in shown


async def test_a_buckets_redirect_is_not_followed(world, bucket, proxy):
    async with s3_proxy(bucket.endpoint) as elsewhere:

        async def redirect(_request):
            return web.Response(status=307, headers={"Location": f"{elsewhere.url}/{bucket.name}"})

        proxy.rule = redirect
        event = await world.deleted("uploads/a.pdf")
        await world.drain()
        assert elsewhere.requests + elsewhere.marker_requests == []
    assert await world.state(event) == ("retry_scheduled", "s3_unavailable")


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [1, 500])
async def test_however_many_stores_hang_the_others_go_on(application, s3, batch_size):
    async def hang(_request):
        await asyncio.Event().wait()

    app, hung = application, [f"hung{n}" for n in range(7)]
    await app.install(model(**{name: name for name in hung}, doc="local"), tables(*hung, "doc"))
    async with s3_proxy(s3.meta.endpoint_url) as proxy:
        proxy.rule = hang
        for name in hung:
            app.settings[f"store_{name}_url"] = f"s3://{name}/?endpoint={proxy.url}"
            await insert(app, name, "a")
        app.put("first", "second")
        await insert(app, "doc", "first", "second")
        await app.app.execute("".join(f"DELETE FROM {name};" for name in hung) + "DELETE FROM doc WHERE id = 1")
        daemon = app.start(batch_size=batch_size, storage_timeout_seconds=600, shutdown_seconds=0.2)
        await until(lambda: app.files() == {"second"})
        await app.app.execute("DELETE FROM doc")
        await until(lambda: not app.files())
        assert await daemon.stop() == 0


@pytest.mark.slow
async def test_the_commands_treat_each_volume_under_its_own_name(application):
    app = application
    media = add_volume(app, "media", "a")
    await app.install(model(doc="media"), tables("doc"))
    await insert(app, "doc", "a")
    assert (await app.cli("adopt-volume", "--store", "media")).code == 0
    assert markers(media) and not markers(app.root)
    assert "--store with one of the volumes: local, media" in (await app.cli("adopt-volume", "--forget-mount", "x")).err
    assert "no mount is away" in (await app.cli("adopt-volume", "--forget-mount", "x", "--store", "media")).err

    away = {"store_media_url": f"file://{media}-away"}
    findings = (await app.cli("doctor", "--json", **away)).json["findings"]
    problems = {each["check"]: each["fix"] for each in findings if each["level"] == "problem"}
    assert problems.keys() == {"owner", "volume_media", "objects_media"}
    for text in (*problems.values(), (await app.cli("adopt-volume", **away)).err):
        assert "RECONCILER_STORE_MEDIA_URL" in text and "LOCAL_ROOT" not in text
    assert (await app.cli("uninstall", "--yes")).code == 0 and not markers(media)


@pytest.mark.slow
async def test_a_sweep_empties_no_store_that_the_model_does_not_use(application):
    app = application
    media, foreign = add_volume(app, "media", "live", "orphan"), add_volume(app, "foreign", "theirs")
    await app.install(model(doc="media"), tables("doc"))
    await insert(app, "doc", "live")

    async def sweep(**settings):
        listed = await app.cli("sweep", "--older-than", "0s", "--list", **settings)
        (file := app.root.with_name("orphans")).write_text(listed.out)
        return await app.cli("sweep", "--older-than", "0s", "--delete", file, **settings)

    done = await sweep()
    assert done.code == 1 and "no rule and no row names the store foreign" in done.err, done
    assert (await sweep(store_foreign_url=None)).code == 0
    await app.clean()
    assert (names(media), names(foreign)) == ({"live"}, {"theirs"})


@pytest.mark.slow
async def test_a_folder_that_cannot_be_listed_is_not_taken_for_an_empty_one(application, s3):
    app, bucket = application, Bucket(s3)
    await app.install('[tables.run]\nfiles = [{ under = "{path}/", store = "x" }]', tables("run"))
    hidden = {"uploads/typed/a", "uploads/one%20two/a", "uploads/three%20four/a"}
    bucket.put("uploads/plain/a", "uploads/three four/a", *hidden)

    async def refuse(request):
        return error(403, "AccessDenied") if f"{request.query.get('prefix')}a" in hidden else None

    async with s3_proxy(bucket.endpoint) as proxy:
        proxy.rule = refuse
        app.settings["store_x_url"] = f"s3://{bucket.name}/uploads/?endpoint={proxy.url}"
        web_address = f"{proxy.url}/{bucket.name}/uploads"
        for path in ("uploads/plain", "uploads/Typed", f"{web_address}/one%20two", f"{web_address}/three%20four"):
            await insert(app, "run", path)
            await app.app.execute("DELETE FROM run")
            await app.drain()
    assert {reason for _, reason in await app.states()} == {"object_denied"} and len(await app.states()) == 3
    assert bucket.keys() == hidden | {"uploads/three four/a"}
