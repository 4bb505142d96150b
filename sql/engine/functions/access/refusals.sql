CREATE OR REPLACE FUNCTION knowledge_lifecycle.refuse(p_message text, p_detail text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_code text := CASE p_message
        WHEN 'permission.denied' THEN 'KL403'
        WHEN 'resource.hidden' THEN 'KL404'
        WHEN 'resource.deleted' THEN 'KL409'
        WHEN 'policy.denied' THEN 'KL423'
    END;
BEGIN
    IF p_detail IS NULL THEN
        RAISE EXCEPTION USING ERRCODE = v_code, MESSAGE = p_message;
    END IF;
    RAISE EXCEPTION USING ERRCODE = v_code, MESSAGE = p_message, DETAIL = p_detail;
END $$;
