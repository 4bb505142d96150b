-- What the drill's host did, written in the host's own transactions, so that it is right after any restart.
CREATE TABLE drill.documents (
    id uuid PRIMARY KEY, kb uuid NOT NULL, object text NOT NULL, chunks integer NOT NULL,
    deleted boolean NOT NULL DEFAULT false,
    -- The target of the last delete that hid it: itself or its KB. It stays after an undo.
    deleted_as uuid,
    at timestamptz NOT NULL DEFAULT now());
CREATE INDEX ON drill.documents (at);
CREATE INDEX ON drill.documents USING hash (object);
CREATE INDEX ON drill.documents (kb);
CREATE TABLE drill.deletes (
    event uuid NOT NULL, target uuid NOT NULL, kb uuid NOT NULL, undone boolean NOT NULL DEFAULT false);
CREATE INDEX ON drill.deletes (target);

-- What the journal holds at the end.
CREATE TABLE drill.journal (segment text NOT NULL, kind text NOT NULL, event uuid NOT NULL, document uuid);

-- By the end the journal has caught up, so this notes the events that were claimed before it had them.
CREATE TABLE drill.unjournaled (event uuid NOT NULL);
CREATE FUNCTION drill.note_unjournaled() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    INSERT INTO drill.unjournaled SELECT e.event FROM knowledge_lifecycle.cleanup_journal_entries e WHERE e.event = NEW.id;
    RETURN NULL;
END $$;
CREATE TRIGGER note_unjournaled AFTER UPDATE ON public.knowledge_ingestion_outbox FOR EACH ROW
WHEN (NEW.status = 'leased' AND OLD.status <> 'leased') EXECUTE FUNCTION drill.note_unjournaled();

-- The host's own events lose their KB column when the KB goes, and the checker needs it afterwards.
CREATE FUNCTION drill.note_kb() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN NEW.safe_metadata := jsonb_build_object('drill_kb', NEW.knowledge_base_id); RETURN NEW; END $$;
CREATE TRIGGER note_kb BEFORE INSERT ON public.knowledge_ingestion_outbox FOR EACH ROW
WHEN (NEW.knowledge_base_id IS NOT NULL) EXECUTE FUNCTION drill.note_kb();

-- A host trigger that takes longer for a few documents than a set of rows is given, but does end.
CREATE FUNCTION drill.dawdle() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM pg_sleep(2.5); RETURN OLD; END $$;
CREATE TRIGGER dawdle BEFORE DELETE ON public.documents FOR EACH ROW WHEN (OLD.filename = 'slow')
EXECUTE FUNCTION drill.dawdle();
