"""A live locator that leads to no object keeps each object whose path it ends with."""

from unicodedata import normalize
from urllib.parse import quote

import pytest

from tests.support.s3_proxy import error

FORMS = [
    "{own}\n",
    "{own}\r\n",
    "\t {own}\t",
    "\u00a0{own}\u3000",
    "\ufeff{own}\u2028",
    "https://app.example/media/{path}",
    "https://app.example/media/{encoded}",
    "\u00a0https://app.example/media/{encoded}?1700000000\n",
    "https://app.example/media/{encoded}?next=/a/b#top",
    "https://app.example/media/{encoded}#top",
    "//app.example/media/{encoded}",
    "/media/{encoded}?1700000000",
    "/media/{path}#top",
    "../media/{path}",
    "/mnt/a/much/older/mount/path/{decomposed}",
    "D:\\media\\{backslashes}",
    "s3://another/{path}",
    "https://another.s3.amazonaws.com/old/{encoded}",
    "{root}/absent/{path}",
    "s3://{bucket}/uploads/absent/{path}",
]


class Stores:
    """Objects by their paths, in the store under test or in the other."""

    def __init__(self, world, bucket, store):
        self.world, self.bucket, self.store = world, bucket, store

    def put(self, path, store=None):
        if (store or self.store) == "volume":
            return str(self.world.file(path))
        self.bucket.put(path)
        return self.bucket.url(path)

    def paths(self):
        if self.store == "s3":
            return {key for key in self.bucket.keys() if ".reconciler-" not in key}  # noqa: SIM118
        return {str(path.relative_to(self.world.root)) for path in self.world.root.rglob("*.pdf")}


@pytest.fixture(params=["volume", "s3"])
def stores(request, world, bucket):
    return Stores(world, bucket, request.param)


@pytest.mark.parametrize("common_name", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_a_live_locator_that_leads_nowhere_keeps_the_object_that_it_ends_with(
    world, host, deleted, bucket, stores, common_name
):
    forms = {f"uploads/{n}/é {'' if common_name else n}.pdf": form for n, form in enumerate(FORMS)}
    for path, form in forms.items():
        own = stores.put(path)
        spellings = {
            "encoded": quote(path),
            "decomposed": normalize("NFD", path),
            "backslashes": path.replace("/", "\\"),
        }
        await host.add_row(form.format(own=own, path=path, root=world.root, bucket=bucket.name, **spellings), 0)
        await deleted(own, 0)
        await deleted(stores.put(path.replace("uploads/", "uploads/unused")), 0)
    await host.add_row("https://app.example/not-uploads/unused0/é 0.pdf", 0)
    await world.drain()
    assert [form for path, form in forms.items() if path not in stores.paths()] == []
    assert stores.paths() == set(forms)
    assert await world.events("safe_metadata ? 'objects_shared'") == len(forms)


@pytest.mark.parametrize("own_store", ["volume", "s3"])
async def test_a_live_locator_whose_object_exists_keeps_only_that_one(world, host, deleted, stores, own_store):
    await host.add_row(stores.put("uploads/copy/uploads/a.pdf", own_store) + "\n")
    event = await deleted(stores.put("uploads/a.pdf"))
    await world.drain()
    assert (await world.receipt(event))["objects_deleted"] == 1
    assert stores.paths() <= {"uploads/copy/uploads/a.pdf"}


async def test_a_web_address_keeps_its_file_when_no_bucket_is_configured(world, host, deleted):
    await host.add_row("https://app.example/media/a.pdf")
    await deleted(file := world.file("a.pdf"))
    await world.drain()
    assert file.exists()


async def test_a_file_waits_while_the_bucket_cannot_say_whether_a_live_key_exists(world, host, deleted, bucket, proxy):
    async def fail(request):
        return error(500, "InternalError") if request.keys == ["uploads/a.pdf"] else None

    bucket.put("uploads/a.pdf")
    await host.add_row(bucket.url("uploads/a.pdf"))
    event = await deleted(file := world.file("a.pdf"))
    proxy.rule = fail
    await world.drain()
    assert (await world.state(event), file.exists()) == (("retry_scheduled", "s3_unavailable"), True)

    proxy.rule = None
    await world.make_due()
    await world.drain()
    assert (await world.state(event), file.exists()) == (("succeeded", None), False)
