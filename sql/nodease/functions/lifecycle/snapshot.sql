-- Above READ COMMITTED, a delete cannot see a document or a hold that was committed after its transaction
-- began, and no row conflict would stop it. A cascading foreign key is the one place where PostgreSQL looks
-- at the latest data instead, and a STABLE trigger inside the cascade shares that view.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.require_current_snapshot(p_organization uuid, p_kb uuid)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_check uuid;
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        INSERT INTO snapshot_checks VALUES (gen_random_uuid()) RETURNING id INTO v_check;
        INSERT INTO snapshot_subjects VALUES (v_check, p_organization, p_kb);
        DELETE FROM snapshot_checks WHERE id = v_check;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION knowledge_lifecycle.guard_snapshot()
RETURNS trigger LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF under_legal_hold(OLD.organization_id, OLD.knowledge_base_id) OR EXISTS (
        SELECT FROM public.knowledge_bases kb JOIN public.documents d ON d.knowledge_base_id = kb.id
        WHERE kb.id = OLD.knowledge_base_id AND kb.lifecycle_state = 'deleted' AND d.status <> 'delete_pending')
    THEN
        RAISE serialization_failure USING MESSAGE = 'the knowledge base changed after this transaction began';
    END IF;
    RETURN OLD;
END $$;
