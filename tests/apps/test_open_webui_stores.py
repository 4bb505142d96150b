"""Open WebUI with its vectors on a server of their own. Every delete is made twice, once while that server is down."""

import json
import subprocess
import time

import pytest

from tests.apps.open_webui import open_webui
from tests.apps.open_webui_deletes import CASES, FALLIBLE, all_files, carry_out, delete, prepare, relinked
from tests.apps.reader import Reader
from tests.apps.rig import CLEAN, Case
from tests.apps.vector_stores import EmbeddedChroma, chroma_on, new_qdrant
from tests.support.library import EVENTS
from tests.support.process import COMMAND, environment

pytestmark = [pytest.mark.apps, pytest.mark.timeout(2400), pytest.mark.parametrize("rig", ["volume"], indirect=True)]

COLUMNS = ("Alone", "Alone, store down", "With reconciler")


def test_open_webui_on_chroma_is_cleaned_up_after_its_embedded_folder_is_served(rig, table, wheel):
    with open_webui(rig, EmbeddedChroma()) as admin:
        trial = Trial(admin, table)
        admin.application.close()
        with chroma_on(rig.folder / "vector_db") as store:
            admin.application.start(store)
            trial.run(Reader(rig, wheel, "open-webui-chroma"))
    table.check("Open WebUI Chroma", *COLUMNS)


def test_open_webui_on_qdrant_is_cleaned_up(rig, table, wheel):
    with new_qdrant() as store, open_webui(rig, store) as admin:
        Trial(admin, table).run(Reader(rig, wheel, "open-webui-qdrant"))
    table.check("Open WebUI Qdrant", *COLUMNS)


def old_leaks(admin):
    file, leaver = admin.upload(), admin.add_user()
    base = admin.knowledge()
    yield Case("Before the installation", [*admin.parts(file), *admin.memory(leaver)[1], admin.title(base)], [])
    admin.delete(f"users/{leaver.id}")
    for table, id in (("file", file.id), ("knowledge", base)):
        admin.sql(f"DELETE FROM {table} WHERE id = %s RETURNING id", id)


class Trial:
    def __init__(self, admin, table):
        """Uses every feature."""
        self.admin = admin
        self.rig = admin.rig
        self.table = table
        self.old = prepare([old_leaks(admin)])
        self.up, self.down = (prepare([case(admin) for case in FALLIBLE + CASES]) for _ in range(2))

    def run(self, reader):
        self.store = self.admin.application.store
        self.rig.settings["store_rag_url"] = self.store.url
        (old,) = carry_out(self.old)
        reader.follow(-1)
        reader.shell("reconciler policy set --grace 0s")

        # The first `carry_out` below shows that the sweep took nothing else.
        assert old.outcome() == "Leaves file, vectors, memories"
        # A deleted user's memories keep their collection until the first round has removed them.
        for _ in range(2):
            self.sweep(reader)
        assert (old.outcome(), self.orphans(reader)) == (CLEAN, [])

        while self.up:
            up, down = carry_out(self.up), carry_out(self.down, self.store.down)
            self.table.measure(COLUMNS[0], up)
            self.table.measure(COLUMNS[1], down)
            self.clean_up(up, down)
            self.up, self.down = prepare(self.up), prepare(self.down)
        (kept,) = delete([relinked(self.admin)])
        self.drain()
        kept.assert_whole()
        reader.shell("reconciler model check model.toml; reconciler verify; reconciler doctor")
        assert self.orphans(reader) == []

        # Deleting all files takes the volume's marker too.
        up = delete([all_files(self.admin)])
        self.table.measure(COLUMNS[0], up)
        reader.shell("reconciler adopt-volume")
        self.clean_up(up, [])
        down = carry_out(prepare([all_files(self.admin)]), self.store.down)
        self.table.measure(COLUMNS[1], down)
        reader.shell("reconciler adopt-volume")
        self.clean_up([], down)
        reader.shell("reconciler verify")

    def orphans(self, reader):
        """Leaves out the uploads that are not attached to anything."""
        return [each for each in reader.orphans() if each.get("table") != "public.file"]

    def sweep(self, reader):
        if orphans := self.orphans(reader):
            (self.rig.folder / "approved.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in orphans))
            reader.shell("reconciler sweep --older-than 0s --delete approved.jsonl")
            self.drain()

    def clean_up(self, up, down):
        """reconciler too finds the store down at first."""
        with self.store.down():
            subprocess.run([*COMMAND, "run", "--once"], env=environment(self.rig.settings), capture_output=True)
        assert ("store_unavailable",) in self.unfinished()
        self.drain()
        self.table.measure(COLUMNS[2], up)
        assert [(case.title, outcome) for case in down if (outcome := case.outcome()) != CLEAN] == []

    def unfinished(self):
        return self.admin.sql(f"SELECT safe_reason_code FROM {EVENTS} WHERE status <> 'succeeded'")

    def drain(self):
        deadline = time.monotonic() + 180
        self.rig.reconciler("run", "--once")
        while self.unfinished():
            assert time.monotonic() < deadline, self.unfinished()
            time.sleep(3)
            self.rig.reconciler("run", "--once")
