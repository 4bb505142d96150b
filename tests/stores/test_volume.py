import asyncio
import os
import resource
import sys
import tracemalloc
from collections import Counter
from functools import partial
from unicodedata import normalize

import psutil
import pytest

from reconciler.stores.calls import always
from reconciler.stores.local.address import MARKER
from reconciler.stores.locators import Locator
from reconciler.stores.store import Misspelled, Outcome
from tests.support.process import until
from tests.support.stores import stores_of

on_volume = partial(Locator, "local")


async def test_no_symbolic_link_is_followed(world, tmp_path):
    (tmp_path / "outside").mkdir()
    secret = tmp_path / "outside/secret.pdf"
    secret.touch()
    world.file("a/b/real.pdf")
    (world.root / "file.pdf").symlink_to(secret)
    (world.root / "folder").symlink_to(secret.parent)
    (world.root / "a/b/deep").symlink_to("../../../outside")
    os.mkfifo(world.root / "pipe")
    events = [await world.deleted(path) for path in ("file.pdf", "folder/secret.pdf", "a/b/deep/secret.pdf")]
    pipe = await world.deleted("pipe")
    await world.drain()
    assert {await world.state(event) for event in events} == {("dead_lettered", "object_behind_link")}
    assert await world.state(pipe) == ("dead_lettered", "object_not_a_file")
    assert secret.exists()


async def test_the_root_itself_may_be_a_link_and_folders_stay(world, tmp_path):
    (tmp_path / "mount").symlink_to(world.root)
    file = world.file("u1/a.pdf")
    await world.deleted(tmp_path / "mount/u1/a.pdf")
    await world.drain(local_root=f"{tmp_path}/mount/")
    assert not file.exists() and file.parent.is_dir()


async def test_a_file_that_a_live_document_reaches_through_a_link_is_kept(world):
    file = world.file("2026/a.pdf")
    (world.root / "current").symlink_to("2026")
    await world.document("current/a.pdf")
    namesake = world.file("2025/a.pdf")
    await world.deleted(file)
    await world.deleted(namesake)
    await world.drain()
    assert (file.exists(), namesake.exists()) == (True, False)


async def test_files_in_more_folders_than_may_be_open_at_once_all_go(world):
    for n in range(250):
        await world.document(world.file(f"user{n}/a{n}.pdf"), chunks=0)
    event = await world.org.delete_kb(world.kb)
    await world.drain()
    assert (await world.receipt(event))["objects_deleted"] == 250


@pytest.mark.parametrize("cure", ["adopt-volume", "the mount returns"])
async def test_a_missing_mount_is_not_taken_for_missing_files(world, tmp_path, cure):
    event = await world.deleted(world.file("a.pdf"))
    world.root.rename(tmp_path / "unmounted")
    world.root.mkdir()
    daemon = world.start(retry_base_seconds=0.05, retry_max_seconds=0.2)
    await until(lambda: world.events("(safe_metadata -> 'waits')::int > 5 AND attempt_count = 0"))
    assert (await world.state(event))[1] == "volume_not_trusted"
    assert (await world.count("documents"), await world.count("document_chunks"), os.listdir(world.root)) == (1, 3, [])
    assert await daemon.metric("reconciler_store_paused", store="local") == 1

    if cure == "adopt-volume":
        assert (await world.cli("adopt-volume")).code == 0
    else:
        (tmp_path / "unmounted").rename(world.root)
    receipt = (await world.reaches(event, "succeeded"))["safe_metadata"]
    assert receipt["objects_missing" if cure == "adopt-volume" else "objects_deleted"] == 1
    await until(lambda: daemon.lines("store_resumed"))


async def test_finding_one_file_vouches_for_the_volume_before_it_is_unlinked(world):
    missing = await world.deleted("a_missing.pdf")
    await world.deleted(world.file("b_found.pdf"))
    await world.drain()
    assert (
        (await world.receipt(missing))["objects_missing"],
        [name for name in os.listdir(world.root) if not name.startswith(".reconciler-owner-")],
    ) == (1, [MARKER])


async def test_a_root_that_does_not_exist_is_an_outage_and_cannot_be_adopted(world):
    event = await world.deleted("a.pdf")
    world.root.rmdir()
    await world.drain()
    assert await world.state(event) == ("retry_scheduled", "volume_unavailable")
    assert (await world.cli("adopt-volume")).code == 1 and not world.root.exists()


def nfd(name):
    return normalize("NFD", name)


@pytest.fixture
async def store(world):
    """The volume's objects, beside a bucket that is never asked."""
    async with stores_of(world, s3_bucket="files") as stores:
        yield stores["local"].objects


SPELLINGS = [
    ("보고서.pdf", nfd("보고서.pdf")),
    (nfd("résumé.pdf"), "résumé.pdf"),
    ("team\\a.pdf", "team/a.pdf"),
    ("팀/보고서.pdf", f"팀/{nfd('보고서.pdf')}"),
    ("팀\\보고서.pdf", f"{nfd('팀')}/보고서.pdf"),
    ("a%20b.pdf", "a b.pdf"),
    ("a b.pdf", "a%20b.pdf"),
    ("a+b.pdf", "a b.pdf"),
    ("%ED%8C%80+1.pdf", nfd("팀 1.pdf")),
]


async def test_a_file_under_another_spelling_is_a_dead_letter_and_stays(world):
    files = [world.file(f"{n}{name}") for n, (_, name) in enumerate(SPELLINGS)]
    events = [await world.deleted(f"{n}{locator}") for n, (locator, _) in enumerate(SPELLINGS)]
    gone = await world.deleted("없는/파일 1.pdf")
    await world.drain()
    assert [await world.state(event) for event in events] == [("dead_lettered", "object_misspelled")] * len(events)
    assert all(file.exists() for file in files)
    assert (await world.receipt(gone))["objects_missing"] == 1


async def test_no_other_spelling_leads_out_of_the_root(world, store, tmp_path):
    (tmp_path / "secret.pdf").touch()
    inside = world.file("a.pdf")
    world.file(MARKER)
    outside = ["..\\secret.pdf", "%2e%2e/secret.pdf", f"{tmp_path}/secret.pdf".replace("/", "%2F"), "a%00", "%2F"]
    absolute = on_volume(str(inside).replace("/", "\\"))
    results = {}
    await store.delete([*map(on_volume, outside), absolute], always, results)
    assert results.pop(absolute) == Misspelled((on_volume("a.pdf"),))
    assert list(results.values()) == [Outcome.MISSING] * len(outside)


@pytest.mark.parametrize(("locator", "name"), SPELLINGS)
async def test_a_live_locator_protects_another_spelling_only_while_its_own_file_is_absent(world, store, locator, name):
    world.file(name)
    files = {on_volume(name)}
    for live in (locator, f"{world.root}/{locator}"):
        assert await store.named_by(files, [live], always) == files
    world.file(locator)
    assert await store.named_by(files, [locator], always) == set()


async def test_two_spellings_that_open_one_file_protect_it(world, store):
    # A hard link stands in for a file system that ignores the Unicode form.
    os.link(world.file("팀.pdf"), world.root / nfd("팀.pdf"))
    assert await store.named_by({on_volume("팀.pdf")}, [nfd("팀.pdf")], always) == {on_volume("팀.pdf")}


@pytest.mark.parametrize(
    ("locator", "named"),
    [
        ("file://{root}/uploads/a%20b.pdf", True),
        ("FILE://localhost{root}/uploads/a b.pdf", True),
        ("file:{root}/uploads/a b.pdf", True),
        ("{root}/nowhere/../uploads//a b.pdf", True),
        ("./uploads/a b.pdf", True),
        ("file:///elsewhere/uploads/a b.pdf", False),
        ("file://{root}/%00/a b.pdf", False),
        ("s3://files/uploads/a b.pdf", False),
        ("uploads/a b.pdf", False),
        ("Uploads/A b.pdf", False),
    ],
)
async def test_which_live_locators_name_a_file(world, store, locator, named):
    world.file("uploads/a b.pdf")
    found = await store.named_by({on_volume("uploads/a b.pdf")}, [locator.format(root=world.root)], always)
    assert bool(found) == named


async def test_a_live_locator_of_very_many_folders_is_read_in_bounded_memory(world, store):
    world.file("a.pdf")
    tracemalloc.start()
    try:
        found = await store.named_by({on_volume("a.pdf")}, [f"{'x/' * 10_000}{'../' * 10_000}a.pdf"], always)
        assert found and tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()


async def test_a_file_and_a_key_of_the_same_name_both_go(world, bucket):
    file = world.file("uploads/a.pdf")
    bucket.put("uploads/a.pdf")
    live = await world.document("uploads/a.pdf")
    await world.deleted(file)
    await world.drain()
    assert (file.exists(), list(bucket.keys())) == (False, ["uploads/a.pdf"])
    await world.org.delete_document(live)
    await world.drain()
    assert not bucket.keys()


async def test_without_a_bucket_a_locator_under_the_prefix_protects_the_file(world):
    file = world.file("uploads/a.pdf")
    await world.document("uploads/a.pdf")
    event = await world.deleted(file)
    await world.drain()
    assert file.exists() and (await world.receipt(event))["objects_shared"] == 1


@pytest.fixture
def start_faulty(world, tmp_path):
    def start(fault, **settings):
        fault_file = tmp_path / "fault"
        fault_file.write_text(fault)
        command = (sys.executable, "-m", "tests.support.faulty_volume", fault_file)
        return world.start(command, **{"retry_base_seconds": 0.05, "retry_max_seconds": 0.2} | settings), fault_file

    return start


@pytest.mark.parametrize(
    ("fault", "reason"), [("EROFS", "volume_read_only"), ("EACCES", "volume_read_only"), ("EIO", "volume_unavailable")]
)
@pytest.mark.slow
async def test_a_failing_mount_pauses_the_volume_at_no_cost(world, start_faulty, fault, reason):
    event = await world.deleted(world.file())
    _, fault_file = start_faulty(fault)
    await until(lambda: world.events("(safe_metadata -> 'waits')::int > 5 AND attempt_count = 0"))
    assert (await world.state(event))[1] == reason
    fault_file.write_text("")
    assert (await world.reaches(event, "succeeded"))["safe_metadata"]["objects_deleted"] == 1


@pytest.mark.slow
async def test_a_hung_mount_stops_neither_s3_nor_the_probes_nor_shutdown(world, bucket, start_faulty):
    for _ in range(12):
        await world.deleted(world.file())
    daemon, _ = start_faulty("hang", batch_size=2, storage_timeout_seconds=1.5)
    await until(lambda: daemon.lines("store_paused"))
    await world.reaches(await world.deleted("uploads/a.pdf"), "succeeded")
    # The first scrape starts the thread that compresses replies.
    await daemon.metric("reconciler_storage_call_seconds_count", store="local")
    threads = psutil.Process(daemon.process.pid).num_threads()

    async def probed_more_often_than_there_are_threads():
        return await daemon.metric("reconciler_storage_call_seconds_count", store="local") > 5

    await until(probed_more_often_than_there_are_threads)
    assert psutil.Process(daemon.process.pid).num_threads() <= threads
    assert await daemon.answers("/healthz")
    assert await daemon.stop() == 0
    assert await world.events("status <> 'succeeded' AND attempt_count = 0") == 12


async def test_one_file_that_hangs_holds_up_only_itself(world, start_faulty):
    stuck, mate = await world.deleted(world.file("a_stuck.pdf")), await world.deleted(world.file("b.pdf"))
    start_faulty("hang a_stuck.pdf", storage_timeout_seconds=1)
    await world.reaches(mate, "succeeded")
    assert (await world.state(stuck))[1] == "volume_unavailable"


async def test_many_folders_at_once_stay_within_the_usual_limit_of_open_files(world, store):
    files = [world.file(f"{number}/a.pdf") for number in range(2000)]
    (world.root / MARKER).touch()
    paths, results = [on_volume(str(file.relative_to(world.root))) for file in files], {}
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 800, limits[1]))
    try:
        await asyncio.gather(*(store.delete(paths[start::4], always, results) for start in range(4)))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert Counter(results.values()) == {Outcome.DELETED: 2000}
