CREATE INDEX proposals_listed ON proposals (pending, place, seq);

-- The chain only grows. Contents never change, and go only once their purge is in the chain.
CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN RAISE EXCEPTION 'the audit chain only grows'; END $$;
CREATE TRIGGER events_keep BEFORE UPDATE OR DELETE OR TRUNCATE ON events EXECUTE FUNCTION refuse_change();
CREATE TRIGGER bodies_keep BEFORE UPDATE OR TRUNCATE ON bodies EXECUTE FUNCTION refuse_change();
CREATE TRIGGER payloads_keep BEFORE UPDATE OR TRUNCATE ON payloads EXECUTE FUNCTION refuse_change();

CREATE FUNCTION require_purge() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT 1 FROM purged_events WHERE seq = old.event) THEN
        RAISE EXCEPTION 'contents go only by a logged purge';
    END IF;
    RETURN old;
END $$;
CREATE TRIGGER bodies_stay BEFORE DELETE ON bodies FOR EACH ROW EXECUTE FUNCTION require_purge();
CREATE TRIGGER payloads_stay BEFORE DELETE ON payloads FOR EACH ROW EXECUTE FUNCTION require_purge();

CREATE FUNCTION wake_servers() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN NOTIFY yeanay; RETURN NULL; END $$;
CREATE TRIGGER head_wakes AFTER UPDATE ON head EXECUTE FUNCTION wake_servers();
