"""The rows of each workload with a model: the files and chunks of an ordinary RAG application."""

TABLES = """
    CREATE EXTENSION vector SCHEMA public;
    CREATE TABLE public.file (id uuid PRIMARY KEY, tenant uuid NOT NULL, path text NOT NULL);
    CREATE TABLE public.chunk (id uuid PRIMARY KEY, file_id uuid NOT NULL, content text NOT NULL, embedding vector);
    CREATE INDEX ON public.chunk (file_id)
"""
DELETE_ALL = "DELETE FROM file"


def model(workload):
    store = "local" if workload.store == "volume" else "s3"
    files = 'under = "{path}/"' if workload.folder else 'at = "{path}"'
    return f"""
        {"" if workload.default_min_age else 'min_age = "0s"'}

        [tables.file]
        tenant = "tenant"
        files = [{{ {files}, store = "{store}" }}]
        rows = [{{ table = "chunk", where = {{ file_id = "{{id}}" }} }}]
    """


async def add_rows(db, workload):
    """The rows that one statement deletes belong to one tenant, and the others to a hundred. Live ones come last."""
    tenant, rows = "n % 100", workload.documents + workload.live
    if workload.deletes == "one statement":
        tenant = f"CASE WHEN n <= {workload.documents} THEN 0 ELSE 1 + n % 100 END"
    await db.execute(
        f"""INSERT INTO file
            SELECT md5('d' || n)::uuid, md5('o' || {tenant})::uuid, format('{workload.object_pattern}', md5(n::text))
            FROM generate_series(1, {rows}) n;
            INSERT INTO chunk
            SELECT md5(n || 'c' || i)::uuid, md5('d' || n)::uuid, repeat('text ', 40),
                (SELECT array_agg(random())::vector FROM generate_series(1, {workload.dimensions}))
            FROM generate_series(1, {rows}) n, LATERAL generate_series(1, {workload.chunks} + 0 * n) i"""
    )


async def request_deletes(db, workload):
    """The application's own deletes, which leave the objects and the chunks to every contender."""
    if workload.deletes == "one statement":
        await db.execute(f"{DELETE_ALL} WHERE tenant = md5('o0')::uuid")
        return
    await db.execute("SET synchronous_commit = off")
    await db.execute(
        f"""DO $$ BEGIN
                FOR n IN 1..{workload.documents} LOOP
                    DELETE FROM file WHERE id = md5('d' || n)::uuid;
                    COMMIT;
                END LOOP;
            END $$"""
    )
    await db.execute("RESET synchronous_commit")
