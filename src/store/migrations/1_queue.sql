-- One row. Writers read it under the write lock, so events are numbered in commit order.
CREATE TABLE head (
    event_seq BIGINT NOT NULL,
    event_hash BLOB NOT NULL,
    proposals BIGINT NOT NULL,
    pending BIGINT NOT NULL,
    mask_key BLOB NOT NULL,
    -- How far `laps` has been brought up to date.
    packed_events BIGINT NOT NULL DEFAULT 0,
    packed_proposals BIGINT NOT NULL DEFAULT 0,
    -- Purges whose contents may still lie in the files' free space.
    unscrubbed BIGINT NOT NULL DEFAULT 0
);

-- `record` is the proposal as JSON. The other columns repeat what queries need from it.
CREATE TABLE proposals (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    pending BIGINT NOT NULL,
    -- The order within the queue (when it is due) or the history (latest change first).
    place BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    -- The name of the token that proposed it.
    token TEXT,
    deadline BIGINT,
    waiter TEXT,
    claimer TEXT,
    -- Set while the proposal mirrors a request that is still open at that backend and place.
    backend TEXT,
    backend_place TEXT,
    revision BIGINT NOT NULL,
    purged BIGINT NOT NULL,
    summary TEXT NOT NULL,
    record BLOB NOT NULL
);
-- Without `pending`, SQLite prefers the index of the list and visits every row.
CREATE INDEX proposals_oldest ON proposals (pending, created_at) WHERE pending = 1;
CREATE INDEX proposals_by_token ON proposals (token, pending, place, seq) WHERE token IS NOT NULL;
CREATE INDEX proposals_deadline ON proposals (deadline) WHERE deadline IS NOT NULL;
CREATE INDEX proposals_waiter ON proposals (waiter) WHERE waiter IS NOT NULL;
CREATE INDEX proposals_claimer ON proposals (claimer) WHERE claimer IS NOT NULL;
CREATE INDEX proposals_unpurged ON proposals (seq, created_at) WHERE purged = 0;
CREATE INDEX proposals_tracked ON proposals (backend, backend_place) WHERE backend IS NOT NULL;
CREATE INDEX proposals_outbox ON proposals (backend) WHERE backend IS NOT NULL AND pending = 0;

-- What each backend's places looked like when last read, so that unchanged ones are not read again.
-- `stamp` is empty if the place must be read again, and NULL once it has left the backend's list.
CREATE TABLE places (
    backend TEXT NOT NULL,
    place TEXT NOT NULL,
    stamp TEXT,
    known_at BIGINT NOT NULL,
    PRIMARY KEY (backend, place)
);

-- The newest proposal for each hashed key, repeated action, or approved proposer and type.
CREATE TABLE lookups (
    hash BLOB PRIMARY KEY,
    proposal BIGINT NOT NULL
) WITHOUT ROWID;

CREATE TABLE auto_approvals (
    action_type TEXT NOT NULL,
    at BIGINT NOT NULL,
    amount DOUBLE PRECISION NOT NULL
);
CREATE INDEX auto_approvals_window ON auto_approvals (action_type, at);

-- The audit chain. It holds only hashes of bodies and payloads, so those can be erased.
CREATE TABLE events (
    seq INTEGER PRIMARY KEY,
    at BIGINT NOT NULL,
    proposal TEXT NOT NULL,
    name TEXT NOT NULL,
    body_hash BLOB NOT NULL,
    payload_hash BLOB NOT NULL,
    hash BLOB NOT NULL
);

CREATE INDEX events_by_proposal ON events (proposal);

CREATE TABLE bodies (
    event INTEGER PRIMARY KEY,
    salt BLOB NOT NULL,
    body BLOB NOT NULL
);

-- Actions, rationales, check results, backends' briefs and private notes. `revision` is 0 unless it holds an action.
-- A large one is cut into parts, because the driver copies each row several times.
CREATE TABLE payloads (
    event BIGINT NOT NULL,
    part BIGINT NOT NULL,
    proposal BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    salt BLOB NOT NULL,
    payload BLOB NOT NULL,
    PRIMARY KEY (event, part)
);
CREATE INDEX payloads_by_proposal ON payloads (proposal, event, part);

-- The proposals' lifecycles for statistics, 2,048 to a row. `latest` lets a window skip a row.
CREATE TABLE laps (
    block INTEGER PRIMARY KEY,
    latest BIGINT NOT NULL,
    laps BLOB NOT NULL
);

CREATE VIEW purged_events AS SELECT e.seq FROM events e
    JOIN events purge ON purge.proposal = e.proposal AND purge.name = 'purged' AND purge.seq > e.seq;

-- `hash` is the SHA-256 of a token's secret, which is random and so cannot be guessed from it.
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    record BLOB NOT NULL
);

-- Each running server's latest word on the sessions that it hears from, and its backends.
CREATE TABLE servers (
    name TEXT PRIMARY KEY,
    holds_until BIGINT NOT NULL,
    report BLOB NOT NULL
);

-- One row: the server that mirrors backends and sends notices.
CREATE TABLE leader (
    server TEXT NOT NULL,
    holds_until BIGINT NOT NULL
);
INSERT INTO leader VALUES ('', 0);

-- The last event that each webhook has been told of.
CREATE TABLE webhooks (
    name TEXT PRIMARY KEY,
    event BIGINT NOT NULL
);

-- At most one row: an age key. Its secret half is sealed with the passphrase.
CREATE TABLE vault (
    recipient TEXT NOT NULL,
    sealed BLOB NOT NULL,
    locks BIGINT NOT NULL
);

-- `sealed` is an age message that holds `record` again, with the secret.
CREATE TABLE credentials (
    name TEXT PRIMARY KEY,
    record BLOB NOT NULL,
    sealed BLOB NOT NULL
);

-- `hash` is the SHA-256 of a run's key.
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    token TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    ended_at BIGINT,
    record BLOB NOT NULL
);
CREATE INDEX runs_by_end ON runs (ended_at, started_at);

-- The uses of emergency access that still await their retrospective.
CREATE TABLE retrospectives (
    proposal INTEGER PRIMARY KEY
);
