-- The capture functions of tables that have left the model.
DO $$
DECLARE
    v_function regprocedure;
BEGIN
    FOR v_function IN
        SELECT p.oid FROM pg_proc p
        WHERE p.pronamespace = 'knowledge_lifecycle'::regnamespace AND p.proname ~ '^capture_[0-9a-f]{16}$'
            AND NOT EXISTS (SELECT FROM pg_trigger t WHERE t.tgfoid = p.oid)
    LOOP
        EXECUTE format('DROP FUNCTION %s', v_function);
    END LOOP;
END $$;

-- An earlier release's capture functions call some of these until they are replaced.
DROP FUNCTION IF EXISTS
    knowledge_lifecycle.items_need_keys, knowledge_lifecycle.key_items, knowledge_lifecycle.is_claimed(text, text[]),
    knowledge_lifecycle.capture_statement(text, oid, text),
    knowledge_lifecycle.purge_items(uuid[], uuid[], text[], text[], integer);
