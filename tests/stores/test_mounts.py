"""Real mounts below the root, which need the right to mount."""

import os
import subprocess

import pytest

from reconciler.stores.local.address import MARKER
from reconciler.stores.local.mounts import RECORDS
from tests.support.process import until

AWAY = ("retry_scheduled", "volume_mount_away")


class Disk:
    """A file system that keeps its files while it is unmounted from below the root."""

    def __init__(self, source, point):
        self.source, self.point = source, point

    def mount(self):
        subprocess.run(["mount", "--bind", self.source, self.point], check=True)

    def unmount(self):
        subprocess.run(["umount", "--lazy", self.point], check=True)


@pytest.fixture(params=["tmpfs"])
def disk(request, world, tmp_path):
    disk = Disk(tmp_path / "disk", world.root / "둘째 disk")
    disk.source.mkdir()
    disk.point.mkdir()
    kind = ["-t", "tmpfs", "tmpfs"] if request.param == "tmpfs" else ["--bind", disk.source]
    if subprocess.run(["mount", *kind, disk.source], capture_output=True, check=False).returncode:
        pytest.skip("this user may not mount a file system")
    (world.root / MARKER).touch()
    disk.mount()
    yield disk
    for point in (disk.point, disk.source):
        subprocess.run(["umount", "--lazy", point], capture_output=True, check=False)


async def finding(world):
    done = await world.cli("doctor", "--json")
    return next(each for each in done.json["findings"] if each["check"] == "mounts")


@pytest.mark.parametrize("disk", ["tmpfs", "same device"], indirect=True)
async def test_only_the_files_under_a_mount_that_is_away_wait(world, disk):
    file = world.file(disk.point / "u1/a.pdf")
    await world.drain()
    disk.unmount()
    waiting = await world.deleted(file)
    newer = await world.deleted(world.file(disk.point / "0_written_meanwhile.pdf"))
    neighbour = await world.deleted(f"{disk.point}2/gone.pdf")
    await world.drain()
    assert (await world.state(waiting), (await world.event(waiting))["attempt_count"]) == (AWAY, 0)
    assert (await world.receipt(newer))["objects_deleted"] == (await world.receipt(neighbour))["objects_missing"] == 1

    disk.mount()
    await world.make_due()
    await world.drain()
    assert not file.exists() and (await world.receipt(waiting))["objects_deleted"] == 1


async def test_a_file_found_on_a_mount_vouches_for_it(world, disk):
    missing = await world.deleted(disk.point / "a_missing.pdf")
    await world.drain()
    assert await world.state(missing) == AWAY
    await world.deleted(world.file(disk.point / "b_found.pdf"))
    await world.make_due()
    await world.drain()
    assert ((await world.receipt(missing))["objects_missing"], os.listdir(disk.point)) == (1, [MARKER])


@pytest.mark.slow
async def test_a_running_daemon_records_a_mount_and_resumes_when_it_returns(world, disk):
    file = world.file(disk.point / "a.pdf")
    world.start(retry_base_seconds=600)
    await until((world.root / RECORDS).exists)
    disk.unmount()
    event = await world.deleted(file)
    await world.reaches(event, "retry_scheduled")
    disk.mount()
    assert (await world.reaches(event, "succeeded"))["safe_metadata"]["objects_deleted"] == 1


async def test_a_read_only_mount_holds_up_only_its_own_files(world, disk):
    stuck, other = await world.deleted(world.file(disk.point / "a.pdf")), await world.deleted(world.file("힣.pdf"))
    subprocess.run(["mount", "-o", "remount,bind,ro", disk.point], check=True)
    await world.drain()
    assert await world.state(stuck) == ("retry_scheduled", "volume_read_only")
    assert (await world.receipt(other))["objects_deleted"] == 1


async def test_no_locator_deletes_what_we_know_about_a_mount(world, disk):
    await world.deleted(world.file(disk.point / "a.pdf"))
    await world.drain()
    events = [await world.deleted(path) for path in (disk.point / MARKER, *(world.root / RECORDS).iterdir())]
    await world.drain()
    assert [await world.state(event) for event in events] == [("dead_lettered", "locator_is_root")] * 2


@pytest.mark.slow
async def test_doctor_lists_a_mount_and_an_operator_can_give_it_up(world, disk):
    assert (await world.cli("adopt-volume")).code == 0
    assert (await finding(world))["level"] == "ok"
    disk.unmount()
    away = await finding(world)
    assert away["level"] == "problem" and "'둘째 disk' is away" in away["detail"]

    event = await world.deleted(disk.point / "a.pdf")
    assert "--forget-mount" in (await world.cli("adopt-volume")).err
    assert (await world.cli("adopt-volume", "--forget-mount", "another")).code == 1
    await world.drain()
    assert await world.state(event) == AWAY

    assert (await world.cli("adopt-volume", "--forget-mount", f"{disk.point}/")).code == 0
    await world.make_due()
    await world.drain()
    assert (await world.receipt(event))["objects_missing"] == 1
