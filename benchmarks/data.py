"""What a workload is, and its rows on Nodease's tables."""

from dataclasses import dataclass
from hashlib import md5
from urllib.parse import quote

from reconciler.sandbox.host import Organization

BUCKET = "bench"


@dataclass(frozen=True)
class Workload:
    name: str
    documents: int
    chunks: int = 10
    # On Nodease: "documents", each in a KB of its own; "kbs", of one document each; or "one kb".
    # With a model, where a document is a row of `file`: "rows", in one transaction each; or "one statement".
    deletes: str = "documents"
    store: str = "volume"  # or "minio", or "minio+20ms"
    encoded: bool = False
    versioned: bool = False
    linked: bool = False
    dimensions: int = 3
    one_object_in: int = 1  # the others are missing
    # These are for a model only.
    live: int = 0  # rows that stay, each with its chunks and one object
    folder: int = 0  # objects in the folder that a deleted row owns, in place of one object
    default_min_age: bool = False  # or else none
    replicas: int = 1
    peer: bool = True
    marking_floor: bool = False

    @property
    def model(self):
        return self.deletes in ("rows", "one statement")

    @property
    def look_ups(self):
        return self.store != "volume" and (self.encoded or self.versioned or (self.model and not self.folder))

    @property
    def objects(self):
        """How many there are to delete."""
        return len(range(0, self.documents, self.one_object_in)) * (self.folder or 1)

    def deleted_objects(self, items):
        return [name for _, _, named in items[:: self.one_object_in] for name in self._inside(named, self.folder)]

    def live_objects(self):
        numbers = range(self.documents + 1, self.documents + self.live + 1)
        named = (self.object_pattern.replace("%1$s", md5(str(n).encode()).hexdigest()) for n in numbers)
        return {name for each in named for name in self._inside(each, 1)}

    def _inside(self, named, count):
        return [f"{named}/{n:08}_part.pdf" for n in range(count)] if self.folder else [named]

    @property
    def object_pattern(self):
        """For format(); %1$s is the document's number, as an id."""
        if self.folder:
            return "uploads/%1$s"
        name = "%1$s_보고서 (최종).pdf" if self.encoded else "%1$s_report.pdf"
        if self.store != "volume":
            return f"uploads/{name}"
        # A path has no second reading, so the escapes are in the file's own name.
        return "%1$s" + quote(name.removeprefix("%1$s")).replace("%", "%%")

    def locator_pattern(self, root):
        if self.store == "volume":
            return f"{root}/{self.object_pattern}"
        start, end = self.object_pattern.split("%1$s")
        return f"https://{BUCKET}.s3.us-east-1.amazonaws.com/{start}%1$s{quote(end).replace('%', '%%')}"


async def add_organizations(db, count):
    """Numbered from 0, with the id md5('o' || number). Returns their manager."""
    manager = (await Organization.create(db)).manager
    await db.execute(
        """INSERT INTO organization (id, name, created_by, is_active, created_at, updated_at)
           SELECT md5('o' || n)::uuid, '', $1, true, now(), now() FROM generate_series(0, $2 - 1) n""",
        *(manager, count),
    )
    return manager


async def add_rows(db, workload, root, manager, first=1):
    """Every document has a version, and in a KB of its own that is the active one."""
    kb = "0" if workload.deletes == "one kb" else "n"
    numbers = f"generate_series({first}, {first + workload.documents - 1}) n"
    kb_id, organization = f"md5('k' || {kb})::uuid", f"md5('o' || {kb} % 100)::uuid"
    # A hundredth of the chunks are parents, and come first, as the host writes them.
    parents = workload.chunks // 100
    parent = f"CASE WHEN i > {parents} THEN md5(n || 'c' || 1 + i % {parents})::uuid END" if workload.linked else "NULL"
    await db.execute(
        f"""SET session_replication_role = replica;
        INSERT INTO knowledge_bases (id, name, embedding_model, top_k, similarity_threshold, user_id, organization_id,
            active_document_version_id, created_at, updated_at)
        SELECT {kb_id}, 'kb', 'model', 5, 0.5, '{manager}', {organization}, md5('v' || n)::uuid, now(), now()
        FROM {numbers} ON CONFLICT DO NOTHING;
        INSERT INTO documents (id, knowledge_base_id, filename, file_path, source_type, status, chunk_size,
            chunk_overlap, meta_info, created_at)
        SELECT md5('d' || n)::uuid, {kb_id}, 'report.pdf', format('{workload.locator_pattern(root)}', md5(n::text)),
            'FILE', 'completed', 500, 50, '{{}}', now() FROM {numbers};
        INSERT INTO document_versions (id, organization_id, knowledge_base_id, legacy_document_id, version_number,
            status, created_at, updated_at)
        SELECT md5('v' || n)::uuid, {organization}, {kb_id}, md5('d' || n)::uuid, n, 'ready', now(), now()
        FROM {numbers};
        INSERT INTO document_chunks (id, document_id, knowledge_base_id, document_version_id, parent_chunk_id,
            content, embedding, chunk_index, token_count, metadata)
        SELECT md5(n || 'c' || i)::uuid, md5('d' || n)::uuid, {kb_id}, md5('v' || n)::uuid, {parent},
            repeat('text ', 40), (SELECT array_agg(random())::vector FROM generate_series(1, {workload.dimensions})),
            i, 40, '{{}}'
        FROM {numbers}, LATERAL generate_series(1, {workload.chunks} + 0 * n) i;
        RESET session_replication_role"""
    )


async def request_deletes(db, workload, manager):
    """Through the lifecycle functions, so that every contender starts from the same hidden rows."""
    if workload.deletes == "documents":
        call = "delete_document(md5('o' || n % 100)::uuid, $1, md5('d' || n)::uuid)"
    else:
        kb = "0" if workload.deletes == "one kb" else "n"
        call = f"delete_knowledge_base(md5('o' || {kb} % 100)::uuid, $1, md5('k' || {kb})::uuid)"
    count = 1 if workload.deletes == "one kb" else workload.documents
    await db.execute(f"SELECT knowledge_lifecycle.{call} FROM generate_series(1, $2) n", manager, count)


async def plan(db, workload):
    """[document, KB, object] in the order of the deletes. The floor and the peer are given this for free."""
    query = """SELECT md5('d' || n)::uuid::text, md5('k' || CASE WHEN $3 THEN 0 ELSE n END)::uuid::text,
               format($2, md5(n::text)) FROM generate_series(1, $1) n"""
    rows = await db.fetch(query, workload.documents, workload.object_pattern, workload.deletes == "one kb")
    return [list(row) for row in rows]


async def add_events(db, count, organization="0", status="pending", next_retry_at="NULL", reason="NULL"):
    await db.execute(
        f"""SET session_replication_role = replica;
            INSERT INTO knowledge_ingestion_outbox (id, organization_id, event_type, idempotency_key, status,
                next_retry_at, safe_reason_code, target_ref, created_at, updated_at)
            SELECT id, md5('o' || {organization})::uuid, 'document.purge', id, '{status}', {next_retry_at}, {reason},
                jsonb_build_object('document_id', id), clock_timestamp(), clock_timestamp()
            FROM (SELECT n, gen_random_uuid() AS id FROM generate_series(1, {count}) n) numbered;
            RESET session_replication_role"""
    )
