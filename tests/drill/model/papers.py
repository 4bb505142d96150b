"""The part of the drill's application that keeps vectors in Chroma.

Records are written first. The transaction that writes their row then notes in `drill.vectors` that it owns them.
"""

import asyncio

from reconciler.engine import policy

TABLES = """
CREATE TABLE paper (id text PRIMARY KEY, tenant text, digest bigint);
CREATE TABLE shelf (id text PRIMARY KEY, tenant text);
CREATE TABLE shelving (id text PRIMARY KEY, tenant text, shelf text REFERENCES shelf ON DELETE CASCADE, paper text);
CREATE INDEX ON shelving (shelf);
"""
MODEL = """
[tables.paper]
tenant = "tenant"
vectors = [
  { store = "rag", collection = "paper-{id}", drop = true, optional = true },
  { store = "rag", collection = "passages", where = { paper = "{id}" } },
  { store = "rag", collection = "titles", id = "{id}" },
  { store = "rag", collection = "summaries", where = { digest = "{digest}" } },
]

[tables.shelf]
tenant = "tenant"
vectors = [{ store = "rag", collection = "shelf-{id}", drop = true }]

[tables.shelving]
tenant = "tenant"
vectors = [
  { store = "rag", collection = "shelf-{shelf}", where = { paper = "{paper}" } },
  { store = "rag", collection = "shelved", where = { shelf = "{shelf}", paper = "{paper}" } },
]
"""
NAMES = ("paper", "shelf", "shelving")
SCENES = ("papers", "shelves", "late_ingestion")
_RELEASE = "UPDATE drill.vectors SET released = true WHERE owner = ANY ($1)"
_FIRST_RUN_SECONDS = 8


def passages(paper, name="passage"):
    return {("passages", f"{name} {n} of {paper}"): {"paper": paper} for n in range(2)}


def own_collection(paper, name="page"):
    return {(f"paper-{paper}", id): {} for id in ("", f"{name} 1", f"{name} 2")}


def summary(digest):
    """Applications write a number as one, or as text."""
    return {("summaries", f"{digest} as {type(each).__name__}"): {"digest": each} for each in (digest, str(digest))}


def shelved(shelf, paper):
    fields = {"shelf": shelf, "paper": paper}
    return {(f"shelf-{shelf}", paper): fields, ("shelved", f"{paper} on {shelf}"): fields}


class Papers:
    """Scenes for a writer, and one for the operator."""

    own_stops = ("second_run",)
    embedding = ()

    async def papers(self, db, tenant):
        """Pairs share a summary, across tenants too. One paper is replaced, one changes and one is rolled back."""
        papers, (a, b, c, d, e) = self.ids(7), (self.random.getrandbits(52) for _ in range(5))
        # Chroma is too dear for the whole width, and a collection is the dearest thing in it.
        plain = {id: self.random.getrandbits(52) for id in self.ids(self.width // 2)}
        await self.add_papers(db, tenant, dict(zip(papers[:6], (a, b, b, c, d, d), strict=True)) | plain, papers[:3])
        await self.add_papers(db, self.random.choice(self.tenants), {papers[6]: a})
        await self.remove(db, "paper", [*papers[:2], *plain])
        await self.remove(db, "paper", papers[6:])
        async with db.transaction():
            await db.execute("DELETE FROM paper WHERE id = $1", papers[2])
            await db.execute("INSERT INTO paper VALUES ($1, $2, $3)", papers[2], tenant, b)
        await self.vectors.add(summary(e))
        async with db.transaction():
            await db.execute("UPDATE paper SET digest = $2 WHERE id = $1", papers[3], e)
            await db.execute(f"{_RELEASE} AND collection = 'summaries'", papers[3:4])
            await self.note_vectors(db, "paper", tenant, {papers[3]: summary(e)})
        await db.execute("BEGIN")
        await db.execute("DELETE FROM paper WHERE id = ANY ($1)", papers[4:6])
        await db.execute("ROLLBACK")

    async def shelves(self, db, tenant):
        """Two shelves hold the same three papers. Crossed pairs go, one of two equal rows goes, and then one shelf."""
        shelves, papers = self.ids(2), self.ids(3)
        pairs = [*((shelf, paper) for shelf in shelves for paper in papers), (shelves[0], papers[2])]
        rows = dict(zip(ids := self.ids(len(pairs)), pairs, strict=True))
        owned = {id: shelved(*pair) for id, pair in rows.items()}
        await self.vectors.add({thing: fields for each in owned.values() for thing, fields in each.items()})
        async with db.transaction():
            await db.executemany("INSERT INTO shelf VALUES ($1, $2)", [(shelf, tenant) for shelf in shelves])
            await db.executemany("INSERT INTO shelving VALUES ($1, $2, $3, $4)", [(i, tenant, *rows[i]) for i in ids])
            await self.note_vectors(db, "shelf", tenant, {shelf: [(f"shelf-{shelf}", "")] for shelf in shelves})
            await self.note_vectors(db, "shelving", tenant, owned)
        await self.remove(db, "shelving", [ids[0], ids[4], ids[6]])
        if self.cycles % 2:
            await self.remove(db, "shelf", shelves[1:], ids[3:6])

    async def late_ingestion(self, db, tenant):
        """It ends a whole cycle after its paper was deleted, so its records may well come after the cleanup."""
        late, self.embedding = self.embedding, ()
        if late:
            await self.ingest(db, *late)
        self.embedding = tenant, await self.deleted_paper(db, tenant)

    async def second_run(self, db, tenant):
        """An ingestion ends after the first run, but within the grace period. The operator then lifts that."""
        await policy.set_policy(db, {"grace_seconds": 3600, "derived_seconds": 0})
        paper, caught = await self.deleted_paper(db, tenant), 0
        for _ in range(_FIRST_RUN_SECONDS * 10):
            if caught := not await self.vectors.present(passages(paper) | own_collection(paper)):
                break
            await asyncio.sleep(0.1)
        if await self.ingest(db, tenant, paper):
            await db.execute("UPDATE drill.vectors SET may_stay = false WHERE owner = $1", paper)
            return {"ingestions left to a second run": int(caught)}
        return {}

    async def deleted_paper(self, db, tenant):
        await self.add_papers(db, tenant, {(paper := str(self.new_id())): self.random.getrandbits(52)}, [paper])
        await self.remove(db, "paper", [paper])
        return paper

    async def ingest(self, db, tenant, paper):
        """Returns False if the collection was dropped under it."""
        records = passages(paper, "late") | own_collection(paper, "late")
        await self.note_vectors(db, "paper", tenant, {paper: records}, late=True)
        try:
            await self.vectors.add(records)
        except AssertionError as error:
            self.site.note(f"a late ingestion failed: {error}")
            return False
        return True

    async def add_papers(self, db, tenant, digests, with_collection=()):
        owned = {id: passages(id) | {("titles", id): {}} | summary(digest) for id, digest in digests.items()}
        for id in with_collection:
            owned[id] |= own_collection(id)
        await self.vectors.add({thing: fields for each in owned.values() for thing, fields in each.items()})
        async with db.transaction():
            await db.executemany("INSERT INTO paper VALUES ($1, $2, $3)", [(i, tenant, digests[i]) for i in digests])
            await self.note_vectors(db, "paper", tenant, owned)

    async def remove(self, db, table, ids, cascading=()):
        await db.execute(f"WITH gone AS (DELETE FROM {table} WHERE id = ANY ($2)) {_RELEASE}", [*ids, *cascading], ids)
        self.deletes += len(ids)

    async def note_vectors(self, db, table, tenant, owned, late=False):
        columns = zip(*((owner, *thing) for owner, things in owned.items() for thing in things), strict=True)
        await db.execute(
            """INSERT INTO drill.vectors
               SELECT $1, $2, unnest($4::text[]), unnest($5::text[]), unnest($6::text[]), $3, $3""",
            *(table, tenant, late, *columns),
        )
