"""What is special about Azure, on Azurite. A proxy gives the replies that Azurite cannot."""

import logging
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from reconciler.errors import ReconcilerError
from reconciler.reasons import Reason
from reconciler.stores.calls import Outage, always
from reconciler.stores.locators import Locator
from reconciler.stores.markers import PREFIX, Changed, Unwritable
from reconciler.stores.store import Misspelled, Outcome
from tests.support.azure_replies import deleted_by, error, is_batch, is_listing, keeping, with_items
from tests.support.azurite import ACCOUNT
from tests.support.s3_proxy import s3_proxy
from tests.support.stores import stores_of

pytestmark = pytest.mark.slow


@pytest.fixture
async def proxy(world, container):
    async with s3_proxy(container.endpoint) as proxy:
        await container.join(world, proxy)
        yield proxy


@pytest.fixture
async def opened(world, proxy):
    async with stores_of(world) as stores:
        yield stores["blobs"]


def at(name):
    return Locator("blobs", name)


async def delete(store, *names, **options):
    results = {}
    await store.objects.delete(list(map(at, names)), always, results, **options)
    return {found.path: result for found, result in results.items()}


async def deleted(world, container, *names):
    return [await world.deleted(f"wasbs://{container.name}@{ACCOUNT}.blob.core.windows.net/{n}", 0) for n in names]


async def test_blobs_go_in_batches_of_256_with_their_snapshots_and_one_of_each_is_looked_up(container, proxy, opened):
    names = [f"uploads/d/{n}" for n in range(300)]
    container.put(*names)
    container.client.get_blob_client(names[7]).create_snapshot()
    page, results = await opened.folders.page(at("uploads/d/"), None, 1000, always), {}
    proxy.requests.clear()
    await opened.folders.remove([at(entry.path) for entry in page.entries], always, results, time.monotonic())
    assert results == dict.fromkeys(map(at, names), Outcome.DELETED)
    assert sorted(len(deleted_by(each)) for each in proxy.requests if is_batch(each)) == [44, 256]
    assert len(proxy.requests) == 4
    assert list(container.client.list_blobs(include=["snapshots"])) == []


async def test_a_leased_blob_holds_up_only_itself(world, container, proxy):
    names = [f"uploads/{n}" for n in range(3)]
    container.put(*names)
    lease = container.client.get_blob_client(names[1]).acquire_lease()
    events = await deleted(world, container, *names)
    await world.drain()
    done = ("succeeded", None)
    assert [await world.state(event) for event in events] == [done, ("retry_scheduled", "object_leased"), done]
    assert container.names() == {names[1]} and any(map(is_batch, proxy.requests))
    lease.release()
    await world.make_due()
    await world.drain()
    assert (await world.receipt(events[1]))["objects_deleted"] == 1 and not container.names()


async def test_a_container_that_goes_after_the_look_up_is_no_missing_blob(container, opened):
    names = ["uploads/a", "uploads/b", "uploads/c"]
    container.put(*names)
    await opened.objects.ages(list(map(at, names)), always)
    container.client.delete_container()
    for some in (names[:1], names[1:]):
        results = {}
        with pytest.raises(Outage) as raised:
            await opened.objects.delete(list(map(at, some)), always, results)
        assert (raised.value.reason, results) == (Reason.STORE_UNAVAILABLE, {})
    with pytest.raises(Outage):
        await opened.markers.read(f"{PREFIX}1")
    with pytest.raises(Outage):
        await opened.objects.exists(at(names[0]), always)
    assert ["no such container" in finding.fix async for finding in opened.admin.examine()] == [True]


@pytest.mark.parametrize("how", ["versions", "deleted"])
async def test_a_receipt_names_what_versions_and_soft_delete_keep(world, container, proxy, opened, how):
    container.put("uploads/a", "uploads/b", "uploads/c", "uploads/overwritten")
    kept = {"uploads/deleted by the application"}
    proxy.rule = keeping(how, kept)
    events = await deleted(world, container, "uploads/a", "uploads/b", "uploads/c", *kept)
    await world.drain()
    for event in events:
        assert await world.receipt(event) == {"documents_deleted": 1, "objects_version_kept": 1}
    assert (await opened.folders.page(at("uploads/a"), None, 10, always)).hides_versions
    assert [finding.level async for finding in opened.admin.examine()] == ["ok", "warning", "ok"]
    # The account no longer keeps anything new.
    proxy.rule = keeping(how, {"uploads/overwritten"}, says_so=False)
    assert await delete(opened, "uploads/overwritten") == {"uploads/overwritten": Outcome.VERSION_KEPT}
    assert container.names() == set()


async def test_a_name_never_deletes_the_blob_that_azure_would_tidy_it_into(container, proxy, opened):
    container.put("uploads/dir", "uploads/a/b", "uploads/both", "uploads/both/")
    names = ["uploads/dir/", "uploads/a\\b"]
    assert await delete(opened, *names) == dict.fromkeys(names, Outcome.MISSING)
    assert (await opened.folders.page(at("uploads/dir/"), None, 10, always)).entries == []
    await opened.folders.remove([at("uploads/dir/")], always, {}, time.monotonic())
    assert not any(map(deleted_by, proxy.requests))
    assert await delete(opened, "uploads/both/") == {"uploads/both/": Outcome.DELETED}
    assert container.names() == {"uploads/dir", "uploads/a/b", "uploads/both"}


async def test_a_blob_that_is_written_again_after_its_look_up_stays(container, opened):
    names = ["uploads/a", "uploads/b", "uploads/c"]
    container.put(*names)
    await opened.objects.ages(list(map(at, names)), always)
    container.put(*names[:2])
    assert await delete(opened, names[0]) == {names[0]: Reason.OBJECT_TOO_YOUNG}
    assert await delete(opened, *names[1:]) == {names[1]: Reason.OBJECT_TOO_YOUNG, names[2]: Outcome.DELETED}
    assert await delete(opened, names[0], written_by=time.monotonic() - 600) == {names[0]: Reason.OBJECT_TOO_YOUNG}
    assert container.names() == set(names[:2])


async def test_an_age_goes_by_the_stores_clock_and_an_absent_blob_is_explained(container, proxy, opened):
    container.put("uploads/a", "uploads/folder/a", "uploads/Photo.JPG", *(f"uploads/P{n}" for n in range(30)))

    async def a_day_ahead(request):
        reply = await request.forward()
        reply.headers["Date"] = formatdate(time.time() + 86_400, usegmt=True)
        return reply

    proxy.rule = a_day_ahead
    ages = await opened.objects.ages([at(f"uploads/{name}") for name in ("a", "b", "folder", "photo.jpg")], always)
    assert 86_390 < ages.pop(at("uploads/a")) < 87_000
    assert ages == {
        at("uploads/folder"): Reason.OBJECT_NOT_A_FILE,
        at("uploads/photo.jpg"): Misspelled((at("uploads/Photo.JPG"),)),
    }


async def test_a_hierarchical_namespace_loses_its_directories_last_and_needs_no_batches(container, proxy, opened):
    files = {"uploads/1/a/b/c", "uploads/1/a-b", "uploads/1/z"}
    directories = {"uploads/1", "uploads/1/a", "uploads/1/a/b", "uploads/1/empty"}
    container.put(*files)
    container.put_directories(*directories, "uploads/2")

    async def hierarchical(request):
        if is_batch(request) or "versions" in request.query.get("include", ""):
            return error(409, "FeatureNotYetSupportedForHierarchicalNamespaceAccounts")
        for name in directories.intersection(deleted_by(request)):
            if "x-ms-delete-snapshots" in request.headers or any(n.startswith(f"{name}/") for n in container.names()):
                return error(409, "DirectoryIsNotEmpty")

    proxy.rule = hierarchical
    assert {each.path async for page in opened.listing.pages() for each in page.objects} == files
    assert await opened.objects.ages([at("uploads/2")], always) == {at("uploads/2"): Reason.OBJECT_NOT_A_FILE}
    assert await delete(opened, "uploads/2") == {"uploads/2": Reason.OBJECT_NOT_A_FILE}
    cursor, results = None, {}
    while True:
        page = await opened.folders.page(at("uploads/1/"), cursor, 4, always)
        await opened.folders.remove([at(each.path) for each in page.entries], always, results, time.monotonic())
        if not (cursor := page.cursor):
            break
    assert results == {at(path): Outcome.DELETED for path in (*files, *(f"{name}/" for name in directories))}
    assert container.names() == {"uploads/2"}


async def test_a_reply_is_no_receipt_and_a_refusal_blames_only_its_blob(container, proxy, opened):
    refusals = {
        "uploads/locked": (409, "BlobImmutableDueToLegalHold", Reason.OBJECT_LOCKED),
        "uploads/denied": (403, "AuthorizationPermissionMismatch", Reason.OBJECT_DENIED),
        "uploads/failing": (500, "InternalError", Reason.OBJECT_FAILED),
        "uploads/not found": (404, "BlobNotFound", Reason.OBJECT_FAILED),
        "uploads/confirmed": (202, "", Reason.OBJECT_FAILED),
    }
    container.put(*refusals, "uploads/fine", "uploads/a", "uploads/b")

    async def refuse(request):
        if is_batch(request):
            return web.Response(status=202, text="<html>Welcome</html>", content_type="text/html")
        for name in refusals.keys() & deleted_by(request):
            return error(*refusals[name][:2])

    async def confirm_all(request):
        if is_batch(request):
            part = "--b\r\nContent-Type: application/http\r\n\r\nHTTP/1.1 202 OK\r\nx-ms-delete-type-permanent: true"
            body = f"{part}\r\n\r\n\r\n" * 2 + "--b--"
            return web.Response(status=202, body=body.encode(), headers={"Content-Type": "multipart/mixed; boundary=b"})

    proxy.rule = confirm_all
    assert list((await delete(opened, "uploads/a", "uploads/b")).values()) == [Reason.OBJECT_FAILED] * 2
    proxy.rule = refuse
    expected = {name: reason for name, (_, _, reason) in refusals.items()} | {"uploads/fine": Outcome.DELETED}
    assert await delete(opened, *expected) == expected


async def test_an_outage_costs_no_attempt_is_not_retried_by_the_sdk_and_no_redirect_is_followed(
    world, container, proxy, opened
):
    container.put("uploads/a")
    (event,) = await deleted(world, container, "uploads/a")
    async with s3_proxy(container.endpoint) as elsewhere:
        for reply, reason in [
            (lambda: error(503, "ServerBusy"), "store_unavailable"),
            (lambda: error(403, "AuthenticationFailed"), "store_denied"),
            (lambda: web.Response(status=307, headers={"Location": f"{elsewhere.url}/a/b"}), "store_unavailable"),
            (lambda: web.Response(status=404, text="Not here"), "store_unavailable"),
            (lambda: web.Response(text="<html><p>Sign in</p></html>", content_type="text/xml"), "store_unavailable"),
        ]:

            async def answer(request, reply=reply):
                return reply()

            async def answer_for_blobs(request, reply=reply):
                return None if request.is_for_marker else reply()

            proxy.rule = answer_for_blobs
            await world.make_due()
            await world.drain()
            assert await world.state(event) == ("retry_scheduled", reason)
            assert (await world.event(event))["attempt_count"] == 0
            proxy.rule = answer
            proxy.requests.clear()
            with pytest.raises(Outage):
                await opened.objects.exists(at("uploads/a"), always)
            assert len(proxy.requests) == 1
            with pytest.raises(Outage):
                await opened.markers.read(f"{PREFIX}1")
        assert not elsewhere.requests + elsewhere.marker_requests
    proxy.rule = None
    await world.make_due()
    await world.drain()
    assert (await world.receipt(event))["objects_deleted"] == 1


async def test_a_sas_works_within_its_rights_and_reaches_no_log_or_error(world, container, proxy, caplog):
    names = ["uploads/private-a", "uploads/private-b"]
    container.put(*names)
    caplog.set_level(logging.DEBUG)
    async with stores_of(world, store_blobs_key=container.sas("rl")) as stores:
        with pytest.raises(Outage) as raised:
            await delete(stores["blobs"], *names)
        assert raised.value.reason is Reason.STORE_DENIED and not await stores["blobs"].markers.is_writable()
        with pytest.raises(Unwritable):
            await stores["blobs"].markers.write(f"{PREFIX}1", b"1", None)
    async with stores_of(world, store_blobs_key="?" + (sas := container.sas("rwdl"))) as stores:
        assert await delete(stores["blobs"], *names) == dict.fromkeys(names, Outcome.DELETED)

        async def quote_the_request(request):
            return error(403, "AuthenticationFailed", sas.replace("&", " "))

        proxy.rule = quote_the_request
        with pytest.raises(ReconcilerError) as refused:
            await anext(stores["blobs"].listing.pages())
    await deleted(world, container, names[0])
    runs = [
        await world.cli(*command.split(), store_blobs_key=sas) for command in ("doctor", "adopt-volume", "run --once")
    ]
    assert all("store_denied" in run.out + run.err for run in runs[::2]) and runs[1].code == 1
    said = caplog.text + str(refused.value) + "".join(run.out + run.err for run in runs)
    assert "sig=" not in said and "private" not in said


async def test_without_a_key_the_usual_chain_is_asked_and_its_failure_is_a_denial(world, monkeypatch):
    from azure.identity import CredentialUnavailableError, aio

    calls = []

    class Chain:
        async def get_token(self, scope, **_):
            calls.append(scope)
            raise CredentialUnavailableError("none")

        async def close(self):
            calls.append("close")

    monkeypatch.setattr(aio, "DefaultAzureCredential", Chain)
    async with stores_of(world, store_blobs_url="azure+https://127.0.0.1:1/acme/files/") as stores:
        assert not calls
        for _ in range(2):
            with pytest.raises(Outage) as raised:
                await stores["blobs"].objects.probe()
            assert raised.value.reason is Reason.STORE_DENIED
    assert calls == ["https://storage.azure.com/.default", "close"] * 2


async def test_a_marker_is_made_only_once_and_its_former_versions_are_deleted(proxy, opened):
    name = f"{PREFIX}1"
    await opened.markers.write(name, b"first", None)
    with pytest.raises(Changed):
        await opened.markers.write(name, b"rival", None)
    first, erased = await opened.markers.read(name), []

    async def versioned(request):
        if "versionid" in request.query:
            erased.append(request.query["versionid"])
            return web.Response(status=202)
        reply = await request.forward()
        reply.headers["x-ms-version-id"] = "2"
        versions = [(f"uploads/{name}", f"<VersionId>{n}</VersionId>") for n in (1, 3)]
        return with_items(reply, request, versions) if is_listing(request) else reply

    proxy.rule = versioned
    await opened.markers.write(name, b"second", first)
    assert erased == ["1"] and (await opened.markers.read(name)).data == b"second"
