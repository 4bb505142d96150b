CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_name()
RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT 'nodease' $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_steps()
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY['journal_state', 'journal_segments', 'start_journal', 'seal_segment', 'segment_written', 'record_comparison']
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_routines(p_job text)
RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE p_job
        WHEN 'gateway' THEN ARRAY[
            'archive_knowledge_base', 'restore_knowledge_base', 'delete_knowledge_base', 'delete_document',
            'redrive', 'under_legal_hold', 'undo_delete', 'count_delete', 'delete_everything', 'count_everything']
        WHEN 'operator' THEN ARRAY['undo_delete', 'accepted_deletes', 'prove']
    END || CASE p_job
        WHEN 'gateway' THEN ARRAY['journal_lacks']
        WHEN 'operator' THEN ARRAY['journal_lacks', 'journal_state', 'journal_segments', 'seal_segment', 'segment_written']
        WHEN 'worker' THEN ARRAY['journal_state', 'journal_segments']
    END
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_tables()
RETURNS TABLE (name text, privileges text[]) LANGUAGE sql IMMUTABLE AS $$
    SELECT 'public.' || name, '{INSERT,UPDATE,DELETE}'::text[] FROM unnest('{@tables@}'::text[]) name
$$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.apply_host_grants()
RETURNS void LANGUAGE sql AS $$ $$;
