-- Holds `summary` so that the filter loads from the index alone, already in order.
CREATE INDEX proposals_listed ON proposals (pending, place, seq, summary);

-- The chain only grows. Contents never change, and go only once their purge is in the chain.
CREATE TRIGGER events_stay BEFORE DELETE ON events
BEGIN SELECT RAISE(ABORT, 'the audit chain only grows'); END;
CREATE TRIGGER events_keep BEFORE UPDATE ON events
BEGIN SELECT RAISE(ABORT, 'the audit chain only grows'); END;
CREATE TRIGGER events_follow BEFORE INSERT ON events WHEN new.seq <= (SELECT event_seq FROM head)
BEGIN SELECT RAISE(ABORT, 'the audit chain only grows'); END;
CREATE TRIGGER bodies_keep BEFORE UPDATE ON bodies
BEGIN SELECT RAISE(ABORT, 'the audit chain only grows'); END;
CREATE TRIGGER payloads_keep BEFORE UPDATE ON payloads
BEGIN SELECT RAISE(ABORT, 'the audit chain only grows'); END;
CREATE TRIGGER bodies_stay BEFORE DELETE ON bodies WHEN NOT EXISTS (SELECT 1 FROM purged_events WHERE seq = old.event)
BEGIN SELECT RAISE(ABORT, 'contents go only by a logged purge'); END;
CREATE TRIGGER payloads_stay BEFORE DELETE ON payloads WHEN NOT EXISTS (SELECT 1 FROM purged_events WHERE seq = old.event)
BEGIN SELECT RAISE(ABORT, 'contents go only by a logged purge'); END;
