"""The application of tests/support/library.py, as scenes that each add files of their own and then change them.

A lost connection can end a scene after any transaction, so each transaction notes in the ledger what it has done. To
add a case, write a method and list it in SCENES. A scene plays more cases in the same statements as `width` grows.
"""

import math

from tests.drill.model import media, messages, papers
from tests.drill.uploader import Uploader, is_key

CHUNKS = 3
SCENES = ("single", "cascade", "update", "shared", "comes_back", "chain", "rollback", "passing")
SCENES += ("late_writer", "partitions", *media.SCENES, *papers.SCENES)
_END = "ended AS (UPDATE drill.files SET fate = $3 WHERE id = ANY ($1))"
_RELEASE = "UPDATE drill.names SET released_by = $2 WHERE file = ANY ($1) AND released_by IS NULL"
# The trigger is there only in the cycle of a slow row and the next, since chunks are deleted in another way without it.
_DAWDLE = """CREATE OR REPLACE TRIGGER dawdle BEFORE DELETE ON chunk FOR EACH ROW WHEN (OLD.content = 'slow')
    EXECUTE FUNCTION drill.dawdle()"""
_HURRY = "DROP TRIGGER IF EXISTS dawdle ON chunk"


class Writer(media.Media, papers.Papers, Uploader):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.tenants = [f"tenant {n}" for n in range(20)]
        self.held = None
        self.ingesting = []
        self.width = self.plan.width
        self._scenes = []

    async def step(self, db):
        """One scene. Each has its turn in every cycle, however often the connection is lost."""
        if not self._scenes:
            await self.let_a_day_pass(db, "SKIP LOCKED")
            self.cycles += 1
            await db.execute(_DAWDLE if self.cycles - math.isqrt(self.cycles) ** 2 < 2 else _HURRY)
            self._scenes = [*SCENES, *["bulk"] * self.plan.bulks]
            self.random.shuffle(self._scenes)
        await getattr(self, self._scenes.pop())(db, self.random.choice(self.tenants))
        await self.keep_handing_over(db)

    async def finish(self, db):
        await self.let_a_day_pass(db)

    async def bulk(self, db, tenant):
        """One statement, with the rows of two tenants."""
        n = min(self.width, 10)
        files = await self.upload(db, tenant, 90 * n) + await self.upload(db, self.random.choice(self.tenants), 10 * n)
        if self.wants_slow_row() and "bulk" not in self._scenes:
            slow = "UPDATE chunk SET content = 'slow' WHERE ctid = (SELECT max(ctid) FROM chunk WHERE file_id = $1)"
            await db.execute(slow, files[40 * n])
        await self.delete(db, files[5 * n :], "bulk")

    async def single(self, db, tenant):
        for file in await self.upload(db, tenant, 25 + 5 * self.width):
            await self.delete(db, [file], "single")

    async def cascade(self, db, tenant):
        files, folder = await self.upload(db, tenant, 20 * self.width), str(self.new_id())
        await db.execute("INSERT INTO folder VALUES ($1)", folder)
        await db.execute("UPDATE file SET folder_id = $1 WHERE id = ANY ($2)", folder, files)
        async with db.transaction():
            await db.execute("DELETE FROM folder WHERE id = $1", folder)
            await self.note_end(db, files, "cascade")

    async def update(self, db, tenant):
        files, objects = await self.upload(db, tenant, 10 * self.width), await self.new_objects(10 * self.width)
        async with db.transaction():
            await db.execute(
                "UPDATE file f SET path = n.path FROM unnest($1::text[], $2::text[]) n (id, path) WHERE f.id = n.id",
                *(files, [self.spell(object) for object in objects]),
            )
            await db.execute(_RELEASE, files, "update")
            await self.note_names(db, tenant, files, objects)

    async def shared(self, db, tenant):
        """Two tenants name each object, and half of the objects lose both rows."""
        objects = await self.new_objects(5 + 5 * self.width)
        first = await self.add(db, tenant, objects)
        second = await self.add(db, self.random.choice(self.tenants), objects)
        await self.delete(db, first, "shared")
        await self.delete(db, second[::2], "shared")

    async def comes_back(self, db, tenant):
        """An id that is back by the commit keeps all. One that comes later keeps at least what it brings."""
        objects, others = await self.new_objects(10 * self.width), await self.new_objects(5 * self.width)
        files = await self.add(db, tenant, objects)
        at_once, later = files[::2], files[1::2]
        async with db.transaction():
            await self.delete(db, at_once, "comes_back")
            await self.add(db, tenant, objects[::2], at_once)
        async with db.transaction():
            await db.execute("UPDATE chunk SET content = 'earlier life' WHERE file_id = ANY ($1)", later)
            await db.execute("UPDATE drill.files SET needed = 0 WHERE id = ANY ($1)", later)
            await self.delete(db, later, "comes_back")
        await self.add(db, tenant, others, later)

    async def chain(self, db, tenant):
        """Each file loses a link. Another link, a pin or a mention keeps some, and some mentions go later."""
        files = await self.upload(db, tenant, 30 + 10 * self.width)
        linked, pinned, mentioned, forgotten = (files[n::10] for n in range(4))
        free = [file for n, file in enumerate(files) if n % 10 >= 4]
        await db.execute("INSERT INTO link SELECT unnest($1::text[]), $2", files, tenant)
        await db.execute("INSERT INTO link SELECT unnest($1::text[]), 'stays'", linked)
        await db.execute("INSERT INTO pin SELECT unnest($1::text[])", pinned)
        await db.execute("INSERT INTO note VALUES (to_jsonb($1::text[])), (to_jsonb($2::text[]))", mentioned, forgotten)
        async with db.transaction():
            await db.execute("DELETE FROM link WHERE file_id = ANY ($1) AND tenant = $2", files, tenant)
            await self.note_end(db, free, "chain", "unlinked")
        # The mentions move to another row.
        await db.execute(
            "WITH old AS (DELETE FROM note WHERE body ? $1 RETURNING body) INSERT INTO note TABLE old", mentioned[0]
        )
        await db.execute("INSERT INTO drill.fading VALUES ($1, $2)", forgotten, self.cycles)
        # Every scan reads all notes, so ever fewer of them stay for good.
        if self.cycles.bit_count() > 1:
            await db.execute(
                "INSERT INTO drill.fading VALUES ($1, $2)", mentioned, self.cycles + max(20 // self.width, 2)
            )
        async with db.transaction():
            for (old,) in await db.fetch("DELETE FROM drill.fading WHERE cycle < $1 RETURNING files", self.cycles - 1):
                await db.execute("DELETE FROM note WHERE body ? $1", old[0])
                await self.note_end(db, old, "chain", "unlinked")

    async def late_writer(self, db, tenant):
        """An ingestion ends a whole cycle after its file was deleted, so its chunk may well come after the cleanup."""
        late, self.ingesting = self.ingesting, []
        await db.execute(
            """WITH ledger AS (UPDATE drill.files SET chunks = chunks + 1 WHERE id = ANY ($1))
               INSERT INTO chunk SELECT unnest($1::text[]), 'late'""",
            late,
        )
        files = await self.upload(db, tenant, 2 + self.width // 4)
        await self.delete(db, files, "late_writer")
        self.ingesting = files

    async def partitions(self, db, _tenant):
        if self.cycles % 4 == 0:
            await messages.drop_old_partitions(db)
            await messages.one_partition(
                db, self.new_id().hex, rename=self.random.random() < 0.5, drop_rows=self.random.random() < 0.5
            )

    async def rollback(self, db, tenant):
        files = await self.upload(db, tenant, 10 * self.width)
        await db.execute("INSERT INTO link SELECT unnest($1::text[]), $2", files[1::2], tenant)
        await db.execute("BEGIN")
        await self.delete(db, files[::2], "rollback")
        await db.execute("DELETE FROM link WHERE file_id = ANY ($1)", files[1::2])
        await db.execute("ROLLBACK")

    async def passing(self, db, tenant):
        objects = await self.new_objects(6)
        self.held = (tenant, await self.add(db, tenant, objects), objects)

    async def keep_handing_over(self, db):
        """Replaces live rows by new ones in one transaction, so that a live row names each object at all times."""
        # Whether a transaction committed is unknown after a lost connection, so then these stay where they are.
        held, self.held = self.held, None
        if held:
            tenant, files, objects = held
            async with db.transaction():
                await self.delete(db, files, "passing")
                files = await self.add(db, tenant, objects)
            self.held = (tenant, files, objects)

    def spell(self, object):
        if is_key(object):
            return self.random.choice([f"s3://{self.bucket.name}/{object}", self.bucket.url(object)])
        return self.random.choice([object, f"{self.root}/{object}"])

    async def upload(self, db, tenant, count):
        return await self.add(db, tenant, await self.new_objects(count))

    async def add(self, db, tenant, objects, files=None):
        files = files or [str(self.new_id()) for _ in objects]
        await db.execute(
            f"""WITH new (id, object, locator) AS (SELECT * FROM unnest($2::text[], $3::text[], $4::text[])),
                ledger AS (
                    INSERT INTO drill.files AS f SELECT id, $1, {CHUNKS}, {CHUNKS} FROM new ON CONFLICT (id)
                    DO UPDATE SET chunks = f.chunks + {CHUNKS}, needed = f.needed + {CHUNKS}, fate = 'live'),
                names AS (INSERT INTO drill.names SELECT id, $1, object FROM new),
                chunks AS (INSERT INTO chunk SELECT id, '' FROM new, generate_series(1, {CHUNKS}))
                INSERT INTO file SELECT id, $1, locator FROM new""",
            *(tenant, files, objects, [self.spell(object) for object in objects]),
        )
        return files

    async def delete(self, db, files, scene):
        await db.execute(
            f"WITH {_END}, gone AS (DELETE FROM file WHERE id = ANY ($1)) {_RELEASE}", files, scene, "deleted"
        )
        self.count(files, scene)

    async def note_end(self, db, files, scene, fate="deleted"):
        await db.execute(f"WITH {_END} {_RELEASE}", files, scene, fate)
        self.count(files, scene)

    def count(self, files, scene):
        if scene not in ("passing", "rollback"):
            self.deletes += len(files)

    async def note_names(self, db, tenant, files, objects):
        await db.execute(
            "INSERT INTO drill.names SELECT unnest($1::text[]), $2, unnest($3::text[])", files, tenant, objects
        )

    async def let_a_day_pass(self, db, locking=""):
        """Remembered rows are checked again once a day. All the rest has its turn only at the end."""
        await db.execute(
            f"""UPDATE knowledge_lifecycle.remembered SET checked_at = now() - interval '2 days'
                WHERE key_hash IN (
                    SELECT key_hash FROM knowledge_lifecycle.remembered WHERE key IS NOT NULL OR {not locking}
                    FOR UPDATE {locking})"""
        )
