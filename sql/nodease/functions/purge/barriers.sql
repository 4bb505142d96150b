-- A legal hold refuses new deletes, and holds back none that was accepted.
CREATE OR REPLACE FUNCTION knowledge_lifecycle.host_barriers(p_events uuid[])
RETURNS TABLE (event uuid, reason text, until timestamptz) LANGUAGE sql STABLE AS $$
    SELECT NULL::uuid, NULL, NULL::timestamptz WHERE false
$$;
