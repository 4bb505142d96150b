"""What the stores that speak HTTP make of wrong or late replies, and of writes between their calls."""

import asyncio
import traceback

import pytest
from aiohttp import web

from reconciler.reasons import Reason
from reconciler.stores.calls import NotPermitted, Outage, always
from reconciler.stores.records import Removed
from reconciler.stores.rest.client import LONGEST_REPLY
from tests.stores.records.kinds import OVER_HTTP, InChroma
from tests.stores.records.rig import count, delete, ids, listed, numbered, of, opened
from tests.support.http_proxy import http_proxy

_SUCCESS = {"result": {"status": "completed"}, "status": "ok", "deleted": 2}
# In the words of both servers.
_ERROR = {"error": "InternalError", "message": "docs secret", "status": {"error": "docs secret"}}


@pytest.fixture(params=OVER_HTTP)
def kind(request):
    kind = request.param(request.getfixturevalue)
    kind.outside.add("docs", numbered({"file": "a"}, {"file": "a"}, {"file": "b"}, {"file": "c"}))
    return kind


def answer(operations, status, body, **options):
    """A rule for the proxy. Without operations it answers every request."""

    async def rule(request):
        if not operations or request.operation in operations:
            if isinstance(body, str):
                return web.Response(status=status, text=body, **options)
            return web.json_response(body, status=status, **options)

    return rule


async def test_no_delete_is_sent_for_nothing(gateway):
    await delete(gateway.store)
    assert gateway.requests == []
    await delete(gateway.store, of(file="z"), of(id="no id"))
    assert gateway.count("delete") == 0


async def test_a_reply_to_a_delete_is_no_receipt(outside, gateway):
    gateway.rule = answer({"delete", "drop"}, 200, _SUCCESS)
    assert await delete(gateway.store, of(file="a"), of(file="z"), of(id="3")) == [
        Reason.OBJECT_FAILED,
        Removed(0),
        Reason.OBJECT_FAILED,
    ]
    assert await gateway.store.records.drop("docs", always) is Reason.OBJECT_FAILED

    async def deletes_only_some(request):
        if request.operation == "delete":
            await request.forward()
            outside.add("docs", {2: {"file": "a"}})
            gateway.rule = None
            return web.json_response(_SUCCESS)

    gateway.rule = deletes_only_some
    assert await delete(gateway.store, of(file="a"), of(file="b")) == [Reason.OBJECT_FAILED, Removed(1)]
    assert outside.ids("docs") == ids(2, 4)


async def test_a_delete_whose_reply_is_lost_still_counts(outside, gateway):
    async def rule(request):
        if request.operation in ("delete", "drop"):
            await request.forward()
            return web.Response(status=504)

    gateway.rule = rule
    assert await delete(gateway.store, of(file="a")) == [Removed(2)]
    assert await gateway.store.records.drop("docs", always) == Removed(2, collections=1)


@pytest.mark.slow
async def test_a_slow_call_holds_up_its_own_records_and_a_silent_server_is_an_outage(outside, gateway):
    async def hang(request):
        if silent or request.operation == "delete":
            await asyncio.Event().wait()

    gateway.rule, silent = hang, False
    async with opened(outside.url_through(gateway.url), storage_timeout_seconds=1) as store:
        assert await delete(store, of(file="a"), of("absent", file="a")) == [Reason.STORE_SLOW, Removed(0)]
        silent, before = True, len(gateway.requests)
        with pytest.raises(Outage, match=Reason.STORE_UNAVAILABLE):
            await delete(store, *(of(f"docs{n}", file="a") for n in range(100)))
    assert len(gateway.requests) - before <= 16


async def test_only_the_servers_own_words_show_that_something_is_absent(outside, gateway):
    replies = [(404, ""), (404, "<html>"), (404, {"detail": "Not Found"}), (200, "<html>"), (200, {}), (400, _ERROR)]
    replies += [(200, {"result": None}), (204, ""), (429, _ERROR), (500, _ERROR), (503, "")]
    for status, body in replies:
        gateway.rule = answer(None, status, body)
        for call in (delete(gateway.store, of(file="a")), gateway.store.records.drop("docs", always)):
            with pytest.raises(Outage, match=Reason.STORE_UNAVAILABLE):
                await call
    for status, body in [(404, ""), (200, {}), (200, {"ids": ["1"], "metadatas": None, "result": {}})]:
        gateway.rule = answer({"read"}, status, body)
        assert await delete(gateway.store, of(file="a")) == [Reason.STORE_UNAVAILABLE]
        with pytest.raises(Outage):
            await listed(gateway.store.records.pages("docs", None))


async def test_a_failure_pauses_the_store_only_if_its_probe_fails_too(outside, gateway):
    for status, reason in [(500, Reason.STORE_UNAVAILABLE), (403, Reason.STORE_DENIED), (400, Reason.FILTER_REFUSED)]:
        gateway.rule = answer({"delete"}, status, _ERROR)
        assert await delete(gateway.store, of(file="a"), of("absent", file="a")) == [reason, Removed(0)]
    gateway.rule = answer({"drop"}, 403, _ERROR)
    assert await gateway.store.records.drop("docs", always) is Reason.STORE_DENIED
    gateway.rule = answer(None, 401, "no")
    with pytest.raises(Outage, match=Reason.STORE_DENIED):
        await count(gateway.store, of(file="a"))


async def test_a_value_that_is_refused_holds_up_no_other(outside, gateway):
    async def rule(request):
        if "poison" in str(request.body):
            return web.Response(status=413)

    gateway.rule = rule
    results = await delete(gateway.store, of(file="a"), of(file="poison"), of(file="b"))
    assert results == [Removed(2), Reason.FILTER_REFUSED, Removed(1)]


@pytest.mark.slow
async def test_a_reply_that_is_too_long_is_asked_for_in_smaller_pages(outside, gateway):
    async def rule(request):
        if request.operation == "read" and request.body["limit"] > 1:
            return web.Response(body=b" " * (LONGEST_REPLY + 1))

    gateway.rule = rule
    assert await delete(gateway.store, of(file="a"), of(file="c")) == [Removed(2), Removed(1)]
    assert outside.ids("docs") == ids(3)


async def test_the_key_goes_to_the_server_alone_and_into_no_error(kind, outside, gateway):
    async with (
        http_proxy(outside.endpoint) as elsewhere,
        opened(outside.url_through(gateway.url), store_rag_key="a-secret-key") as store,
    ):
        assert await count(store, of(file="a")) == [2]
        assert {request.headers.get(kind.key_header) for request in gateway.requests} == {"a-secret-key"}
        for rule in (answer(None, 307, "", headers={"Location": elsewhere.url}), answer(None, 200, _ERROR)):
            gateway.rule = rule
            with pytest.raises(Outage) as raised:
                await count(store, of(file="a"))
            findings = [finding async for finding in store.admin.examine()]
            assert "secret" not in f"{traceback.format_exception(raised.value)[-1]}{raised.value.__cause__}{findings}"
            assert "RECONCILER_STORE_RAG_URL" in findings[0].fix
    assert elsewhere.requests == []


async def test_what_changes_between_the_look_and_the_delete(outside, gateway):
    def before_deletes(change, times=1):
        async def rule(request):
            if request.operation == "delete" and len(done) < times:
                done.append(change(len(done)))

        done, gateway.rule = [], rule

    before_deletes(lambda _: outside.add("docs", {2: {"file": "live"}, 5: {"file": "a"}}))
    assert isinstance(*await delete(gateway.store, of(file="a")), Removed)
    assert outside.ids("docs") == ids(2, 3, 4)
    before_deletes(lambda n: outside.add("docs", {10 + n: {"file": "b"}}), times=100)
    assert await delete(gateway.store, of(file="b")) == [Reason.OBJECT_FAILED]
    before_deletes(lambda _: outside.drop("docs"))
    assert await delete(gateway.store, of(file="c")) == [Removed(0)]


async def test_a_record_that_passes_to_another_pair_stays(outside, gateway):
    async def rule(request):
        if request.operation == "delete":
            gateway.rule = None
            outside.add("pairs", {3: {"kb": "y", "n": "a"}, 4: {"kb": "x", "n": 7}})

    gateway.rule = rule
    outside.add("pairs", numbered(*({"kb": kb, "n": n} for kb, n in [("x", "007"), ("y", "b"), *[("x", "a")] * 2])))
    await delete(gateway.store, of("pairs", kb="x", n="a"), of("pairs", kb="x", n="007"), of("pairs", kb="y", n="b"))
    assert outside.ids("pairs") >= ids(3, 4)


async def test_the_permit_is_asked_before_each_call_and_earlier_results_are_kept(outside, gateway):
    results = {}
    with pytest.raises(NotPermitted):
        await gateway.store.records.delete([of(file="a"), of(id="3")], lambda: gateway.count("read") < 3, results)
    assert (results, outside.ids("docs")) == ({of(file="a"): Removed(2)}, ids(3, 4))


@pytest.mark.slow
async def test_500_owners_take_one_look_one_delete_and_one_read_back(kind, outside, gateway):
    outside.add("many", numbered(*({"kb": "x", "file": f"f{n // 10}"} for n in range(5010))))
    assert await delete(gateway.store, *(of("many", kb="x", file=f"f{n}") for n in range(500))) == [Removed(10)] * 500
    # Before them it opens the collection, and on Chroma surveys it for lists.
    *before, look, deletion, read_back = (request.operation for request in gateway.requests)
    assert (look, deletion, read_back) == ("read", "delete", "read")
    assert before == (["other", "other", "other", "read"] if isinstance(kind, InChroma) else ["other"])
    assert len(outside.ids("many")) == 10
