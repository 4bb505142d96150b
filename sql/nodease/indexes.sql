-- Indexes on the host's tables. `migrate` builds each one that is missing or invalid, and knows it by name:
-- to change one, give it a new name and drop the old one in a migration.
-- Expressions use built-in functions only, because every writer of the table must be able to run them.

CREATE INDEX CONCURRENTLY ix_reconciler_chunks_document
    ON public.document_chunks (document_id, (parent_chunk_id IS NULL));

CREATE INDEX CONCURRENTLY ix_reconciler_jobs_result_version
    ON public.knowledge_document_ingestion_jobs (result_document_version_id);

CREATE INDEX CONCURRENTLY ix_reconciler_documents_page
    ON public.documents (knowledge_base_id, id);

-- The expression is the body of locator_fingerprint().
CREATE INDEX CONCURRENTLY ix_reconciler_documents_fingerprint
    ON public.documents ((
        CASE
            WHEN strpos(file_path, '%') = 0 THEN hashtextextended(regexp_replace(
                split_part(split_part(file_path, '?', 1), '/', -1) COLLATE "C", '[^A-Za-z0-9]+', '', 'g'), 0)
            WHEN file_path COLLATE "C" ~ '%(?:25)*(?:3[0-9]|[46][1-9A-Fa-f]|[57][0-9Aa])' THEN 0
            ELSE hashtextextended(regexp_replace(
                split_part(split_part(regexp_replace(regexp_replace(file_path COLLATE "C",
                    '%(?:25)*3[Ff]', '?'), '%(?:25)*2[Ff]', '/', 'g'), '?', 1), '/', -1),
                '(?:%(?:25)*[0-9A-Fa-f]{2}|[^A-Za-z0-9])+', '', 'g'), 0)
        END), id)
    WHERE file_path IS NOT NULL;
