"""The part of the drill's application that has folders, a list, computed paths, conditions and plain foreign keys.

Each statement notes in `drill.owned` what its rows own, or have ceased to.
"""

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
        deleted, marked, in_bucket, taken_back, regretted, _live, plain = groups = self.groups(7)
        albums = [album for group in groups for album in group]
        exhibits = dict(zip(self.ids(2 * self.width), deleted + marked, strict=True))
        part = self.common("best")
        best = {album: [f"albums/{album}/{part}/of all/{n}.png" for n in range(2)] for album in albums}
        owned = {id: [f"albums/{id}/cover.png", f"albums/{id}/{part}seller", *best[id]] for id in albums}
        for album in in_bucket:
            owned[album] += [f"uploads/albums/{album}_{name}" for name in ("a.png", "raw/b.png")]
        await self.put(owned)
        async with db.transaction():
            await self.insert(db, "album", [(album, tenant) for album in albums])
            await self.note_owned(db, "album", tenant, owned)
            await self.insert(db, "exhibit", [(id, tenant, f"albums/{album}/{part}") for id, album in exhibits.items()])
            await self.note_owned(db, "exhibit", tenant, {id: best[album] for id, album in exhibits.items()})
        await self.release(db, "DELETE FROM album", deleted + plain)
        await self.release(db, "UPDATE album SET deleted_at = now()", marked + in_bucket)
        await self.release(db, "UPDATE album SET deleted_at = now(), regretted = true", taken_back + regretted)
        await self.release(db, "DELETE FROM exhibit", list(exhibits)[: self.width])
        await self.undelete(db, tenant, taken_back)

    async def undelete(self, db, _tenant, only=None):
        """Takes back only what is so young that the commit falls well within the grace period."""
        await db.execute(
            """WITH back AS (
                   UPDATE album SET deleted_at = NULL, regretted = false
                   WHERE regretted AND deleted_at > now() - interval '4s' AND (id = ANY ($1)) IS NOT FALSE
                   RETURNING id)
               UPDATE drill.owned SET released = false, undeleted = true WHERE owner IN (TABLE back)""",
            only,
        )

    async def galleries(self, db, tenant):
        """One loses its first photo while the others move, one has a photo twice and loses it once, and five go."""
        shortened, doubled, *going = self.groups(7)
        deleted, owned = [id for group in going for id in group], {}
        photos = [f"{n} ({self.common('사진')}).jpg" for n in range(3)]
        numbers = {id: self.random.randrange(10**11) for id in shortened + doubled + deleted}
        for gallery, number in numbers.items():
            digits = f"{number:012}"
            owned[gallery] = [f"galleries/{digits[:4]}/{digits[4:8]}/{digits[8:]}/{photo}" for photo in photos]
        await self.put(owned)
        async with db.transaction():
            await db.execute(
                "INSERT INTO gallery SELECT unnest($1::text[]), $2, unnest($3::bigint[]), $4",
                *(list(numbers), tenant, list(numbers.values()), photos),
            )
            await self.note_owned(db, "gallery", tenant, owned)
        await db.execute("UPDATE gallery SET photos = photos || photos[1] WHERE id = ANY ($1)", doubled)
        async with db.transaction():
            await db.execute("UPDATE gallery SET photos = photos[2:] WHERE id = ANY ($1)", shortened + doubled)
            await db.execute(
                "UPDATE drill.owned SET released = true WHERE owner = ANY ($1) AND thing = ANY ($2)",
                *(shortened, [owned[gallery][0] for gallery in shortened]),
            )
        await self.release(db, "DELETE FROM gallery", deleted)

    async def posts(self, db, tenant):
        """Each has a blob with a variant. Some share their blob, one only borrows its file, and one moves it."""
        first, second, plain, in_bucket, borrowing, moving, with_first, with_second = self.groups(8)
        blobs = [(pair, "disk") for pair in zip(first + second, with_first + with_second, strict=True)]
        for posts, service in ((plain + moving, "disk"), (in_bucket, "bucket"), (borrowing, "borrowed")):
            blobs += [((post,), service) for post in posts]
        originals = await self.add_posts(db, tenant, blobs)
        await self.put(moved := {post: [f"uploads/blobs/{originals[post][1]}"] for post in moving})
        async with db.transaction():
            await db.execute(
                "UPDATE blob SET service = 'bucket' WHERE id = ANY ($1)", [originals[p][0] for p in moving]
            )
            await self.note_owned(db, "post", tenant, moved)
        await self.release(db, "DELETE FROM post", first + second + plain + in_bucket + borrowing)
        await self.release(db, "DELETE FROM post", moving + with_first)

    async def add_posts(self, db, tenant, blobs):
        """Takes the posts and the service of each blob, and returns the id and key of each post's blob."""
        tables = {"post": [], "blob": [], "variant": [], "attachment": []}
        originals, objects, rows, lent = {}, {}, {}, []
        for posts, service in blobs:
            blob, variant, its_blob = self.ids(3)
            key, its_key = (self.random.randbytes(14).hex() for _ in range(2))
            original = f"uploads/blobs/{key}" if service == "bucket" else f"blobs/{key[0]}/{key[1:]}"
            owned = [f"blobs/{its_key[0]}/{its_key[1:]}"]
            (lent if service == "borrowed" else owned).append(original)
            tables["blob"] += [(blob, tenant, key, service), (its_blob, tenant, its_key, "disk")]
            tables["variant"].append((variant, tenant, blob))
            tables["attachment"].append((f"of {variant}", tenant, variant, its_blob))
            for post in posts:
                tables["post"].append((post, tenant))
                tables["attachment"].append((f"of {post}", tenant, post, blob))
                originals[post], objects[post] = (blob, key), owned
                rows[post] = [blob, variant, its_blob, f"of {variant}", f"of {post}"]
        await self.put(objects | {"lender": lent})
        async with db.transaction():
            for table, each in tables.items():
                await self.insert(db, table, each)
            await self.note_owned(db, "lender", tenant, {"lender": lent})
            await self.note_owned(db, "post", tenant, objects)
            await self.note_owned(db, "post", tenant, rows, is_row=True)
        return originals

    def groups(self, count):
        """The ids of the rows that play each part of a scene."""
        return [self.ids(self.width) for _ in range(count)]

    def ids(self, count):
        return [str(self.new_id()) for _ in range(count)]

    async def put(self, owned):
        await self.store([object for each in owned.values() for object in each])

    async def insert(self, db, table, rows):
        """Rows of text, in one statement."""
        columns = list(zip(*rows, strict=True))
        values = ", ".join(f"unnest(${n + 1}::text[])" for n in range(len(columns)))
        await db.execute(f"INSERT INTO {table} SELECT {values}", *columns)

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
        if statement.startswith("DELETE"):
            self.deletes += len(ids)
