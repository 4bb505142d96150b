"""The part of the drill's application that has folders, a list, computed paths, conditions and plain foreign keys.

Each statement notes in `drill.owned` what its rows own, or have ceased to.
"""

import os

from tests.drill.uploader import is_key
from tests.support.uploads import upload

TABLES = """
CREATE TABLE album (id text PRIMARY KEY, tenant text, deleted_at timestamptz, regretted boolean DEFAULT false);
CREATE INDEX ON album (deleted_at) WHERE regretted;
CREATE TABLE exhibit (id text PRIMARY KEY, tenant text, location text);
CREATE TABLE gallery (id text PRIMARY KEY, tenant text, number bigint, photos text[]);
-- As in Active Storage, a variant has an attachment and a blob of its own, and no foreign key cascades.
CREATE TABLE post (id text PRIMARY KEY, tenant text);
CREATE TABLE blob (id text PRIMARY KEY, tenant text, key text, service text);
CREATE TABLE variant (id text PRIMARY KEY, tenant text, blob_id text REFERENCES blob);
CREATE TABLE attachment (id text PRIMARY KEY, tenant text, record text, blob_id text REFERENCES blob);
CREATE INDEX ON variant (blob_id);
CREATE INDEX ON attachment (blob_id);
"""
MODEL = """
[tables.album]
tenant = "tenant"
deleted_when = { deleted_at = { null = false } }
grace = "8s"
files = [{ under = "albums/{id}/", store = "local" }, { under = "uploads/albums/{id}_", store = "s3", optional = true }]

[tables.exhibit]
tenant = "tenant"
files = [{ under = "{location}/", store = "local", owns = false }]

[tables.gallery]
tenant = "tenant"
files = [{ at = "galleries/{number|pad:12|groups:4}/{photos.*}", store = "local" }]

[tables.post]
tenant = "tenant"
rows = [{ table = "attachment", where = { record = "{id}" } }]

[tables.attachment]
tenant = "tenant"
rows = [{ table = "blob", where = { id = "{blob_id}" }, unless = ["attachment.blob_id"] }]

[tables.blob]
tenant = "tenant"
rows = [{ table = "variant", where = { blob_id = "{id}" }, optional = true }]
files = [
  { at = "blobs/{key|slice:0:1}/{key|slice:1:}", store = "local", when = { service = "disk" } },
  { at = "uploads/blobs/{key}", store = "s3", when = { service = "bucket" } },
]

[tables.variant]
tenant = "tenant"
rows = [{ table = "attachment", where = { record = "{id}" } }]
"""
NAMES = ("album", "exhibit", "gallery", "post", "blob", "variant", "attachment")
SCENES = ("albums", "undelete", "galleries", "posts")


class Media:
    """Scenes for a writer."""

    async def albums(self, db, tenant):
        """They go by a delete or by a mark. Exhibits keep a part of two, and one of those exhibits goes later."""
        albums, exhibits = self.ids(6), self.ids(2)
        best = {album: [f"albums/{album}/best/of all/{n}.png" for n in range(2)] for album in albums}
        owned = {album: [f"albums/{album}/cover.png", f"albums/{album}/bestseller", *best[album]] for album in albums}
        owned[albums[2]] += [f"uploads/albums/{albums[2]}_{name}" for name in ("a.png", "raw/b.png")]
        await self.put(owned)
        async with db.transaction():
            await db.executemany("INSERT INTO album VALUES ($1, $2)", [(album, tenant) for album in albums])
            await self.note_owned(db, "album", tenant, owned)
            for exhibit, album in zip(exhibits, albums, strict=False):
                await db.execute("INSERT INTO exhibit VALUES ($1, $2, $3)", exhibit, tenant, f"albums/{album}/best")
                await self.note_owned(db, "exhibit", tenant, {exhibit: best[album]})
        await self.release(db, "DELETE FROM album", albums[:1])
        await self.release(db, "UPDATE album SET deleted_at = now()", albums[1:3])
        await self.release(db, "UPDATE album SET deleted_at = now(), regretted = true", albums[3:5])
        await self.release(db, "DELETE FROM exhibit", exhibits[:1])
        await self.undelete(db, tenant, albums[3])

    async def undelete(self, db, _tenant, only=None):
        """Takes back only what is so young that the commit falls well within the grace period."""
        await db.execute(
            """WITH back AS (
                   UPDATE album SET deleted_at = NULL, regretted = false
                   WHERE regretted AND deleted_at > now() - interval '4s' AND id = coalesce($1, id) RETURNING id)
               UPDATE drill.owned SET released = false, undeleted = true WHERE owner IN (TABLE back)""",
            only,
        )

    async def galleries(self, db, tenant):
        """One loses its first photo while the others move, one has a photo twice and loses it once, and two go."""
        galleries, photos, owned = self.ids(4), [f"{n} (사진).jpg" for n in range(3)], {}
        numbers = [self.random.randrange(10**11) for _ in galleries]
        for gallery, number in zip(galleries, numbers, strict=True):
            digits = f"{number:012}"
            owned[gallery] = [f"galleries/{digits[:4]}/{digits[4:8]}/{digits[8:]}/{photo}" for photo in photos]
        await self.put(owned)
        async with db.transaction():
            rows = [(gallery, tenant, number, photos) for gallery, number in zip(galleries, numbers, strict=True)]
            await db.executemany("INSERT INTO gallery VALUES ($1, $2, $3, $4)", rows)
            await self.note_owned(db, "gallery", tenant, owned)
        await db.execute("UPDATE gallery SET photos = photos || photos[1] WHERE id = $1", galleries[1])
        async with db.transaction():
            await db.execute("UPDATE gallery SET photos = photos[2:] WHERE id = ANY ($1)", galleries[:2])
            await db.execute("UPDATE drill.owned SET released = true WHERE thing = $1", owned[galleries[0]][0])
        await self.release(db, "DELETE FROM gallery", galleries[2:])

    async def posts(self, db, tenant):
        """Each has a blob with a variant. Some share their blob, one only borrows its file, and one moves it."""
        posts = self.ids(8)
        services = ["disk", "disk", "disk", "bucket", "borrowed", "disk"]
        for post, service in zip(posts, services, strict=False):
            await self.post(db, tenant, [post, *{posts[0]: posts[6:7], posts[1]: posts[7:]}.get(post, [])], service)
        blob, key = await db.fetchrow(
            "SELECT b.id, b.key FROM blob b JOIN attachment a ON a.blob_id = b.id WHERE a.id = $1", f"of {posts[5]}"
        )
        await self.put(moved := {posts[5]: [f"uploads/blobs/{key}"]})
        async with db.transaction():
            await db.execute("UPDATE blob SET service = 'bucket' WHERE id = $1", blob)
            await self.note_owned(db, "post", tenant, moved)
        await self.release(db, "DELETE FROM post", posts[:5])
        await self.release(db, "DELETE FROM post", posts[5:7])

    async def post(self, db, tenant, posts, service):
        blob, variant, its_blob = self.ids(3)
        key, its_key = (self.random.randbytes(14).hex() for _ in range(2))
        original = f"uploads/blobs/{key}" if service == "bucket" else f"blobs/{key[0]}/{key[1:]}"
        objects = [f"blobs/{its_key[0]}/{its_key[1:]}", original]
        await self.put({blob: objects})
        async with db.transaction():
            await db.executemany("INSERT INTO post VALUES ($1, $2)", [(post, tenant) for post in posts])
            blobs = [(blob, tenant, key, service), (its_blob, tenant, its_key, "disk")]
            await db.executemany("INSERT INTO blob VALUES ($1, $2, $3, $4)", blobs)
            await db.execute("INSERT INTO variant VALUES ($1, $2, $3)", variant, tenant, blob)
            links = [(variant, tenant, its_blob), *((post, tenant, blob) for post in posts)]
            await db.executemany("INSERT INTO attachment VALUES ('of ' || $1, $2, $1, $3)", links)
            if service == "borrowed":
                await self.note_owned(db, "lender", tenant, {"lender": [objects.pop()]})
            await self.note_owned(db, "post", tenant, dict.fromkeys(posts, objects))
            rows = {post: [blob, variant, its_blob, f"of {variant}", f"of {post}"] for post in posts}
            await self.note_owned(db, "post", tenant, rows, is_row=True)

    def ids(self, count):
        return [str(self.new_id()) for _ in range(count)]

    async def put(self, owned):
        objects = [object for each in owned.values() for object in each]
        if keys := list(filter(is_key, objects)):
            await upload(self.bucket, keys)
        for path in (self.volume / object for object in objects if not is_key(object)):
            os.makedirs(path.parent, exist_ok=True)
            path.touch()

    async def note_owned(self, db, table, tenant, owned, is_row=False):
        owners, things = zip(*((owner, thing) for owner, each in owned.items() for thing in each), strict=True)
        await db.execute(
            "INSERT INTO drill.owned SELECT $1, $2, unnest($3::text[]), unnest($4::text[]), $5",
            *(table, tenant, owners, things, is_row),
        )

    async def release(self, db, statement, ids):
        await db.execute(
            f"""WITH ended AS ({statement} WHERE id = ANY ($1))
                UPDATE drill.owned SET released = true WHERE owner = ANY ($1)""",
            ids,
        )
        self.deletes += len(ids)
