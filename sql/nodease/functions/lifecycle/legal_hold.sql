-- Whether a hold covers the organization or, if one is given, this KB.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.under_legal_hold(
    organization_id uuid, knowledge_base_id uuid DEFAULT NULL)
RETURNS boolean LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, knowledge_lifecycle, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    RETURN EXISTS (
        SELECT FROM legal_holds h
        WHERE h.organization_id = organization_id
            AND (h.knowledge_base_id IS NULL OR h.knowledge_base_id = knowledge_base_id));
END $$;
