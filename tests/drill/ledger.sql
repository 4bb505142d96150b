-- What the drill's host did, written in the host's own transactions, so that it is right after any restart.
CREATE SCHEMA drill;
CREATE TABLE drill.documents (
    id uuid PRIMARY KEY, kb uuid NOT NULL, object text NOT NULL, chunks integer NOT NULL,
    deleted boolean NOT NULL DEFAULT false);
CREATE INDEX ON drill.documents (kb);
CREATE TABLE drill.deletes (event uuid PRIMARY KEY, target uuid NOT NULL, kb uuid NOT NULL);

-- Every change to an event that only a stale owner could have made.
CREATE TABLE drill.unfenced (event uuid NOT NULL);
CREATE FUNCTION drill.witness() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN INSERT INTO drill.unfenced VALUES (OLD.id); RETURN NULL; END $$;
CREATE TRIGGER witness AFTER UPDATE ON public.knowledge_ingestion_outbox FOR EACH ROW
WHEN (
    (NEW.status, NEW.safe_metadata, NEW.lease_expires_at, NEW.attempt_count)
        IS DISTINCT FROM (OLD.status, OLD.safe_metadata, OLD.lease_expires_at, OLD.attempt_count)
    AND CASE
        -- Only recovery may touch an expired lease, and only a claim a queued event.
        WHEN OLD.status = 'leased' THEN OLD.lease_expires_at < statement_timestamp()
            AND NOT (NEW.owner_token IS NULL AND NEW.safe_reason_code IS NOT DISTINCT FROM 'lease_expired')
        WHEN OLD.status IN ('pending', 'retry_scheduled') THEN NEW.status <> 'leased'
        ELSE true
    END)
EXECUTE FUNCTION drill.witness();

-- The host's own events lose their KB column when the KB goes, and the checker needs it afterwards.
CREATE FUNCTION drill.note_kb() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN NEW.safe_metadata := jsonb_build_object('drill_kb', NEW.knowledge_base_id); RETURN NEW; END $$;
CREATE TRIGGER note_kb BEFORE INSERT ON public.knowledge_ingestion_outbox FOR EACH ROW
WHEN (NEW.knowledge_base_id IS NOT NULL) EXECUTE FUNCTION drill.note_kb();

-- A host trigger that takes longer for a few documents than a set of rows is given, but does end.
CREATE TABLE drill.slow (id uuid PRIMARY KEY);
CREATE FUNCTION drill.dawdle() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM pg_sleep(2.5) FROM drill.slow WHERE id = OLD.id; RETURN OLD; END $$;
CREATE TRIGGER dawdle BEFORE DELETE ON public.documents FOR EACH ROW EXECUTE FUNCTION drill.dawdle();
