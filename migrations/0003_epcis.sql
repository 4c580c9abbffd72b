-- `job` is the capture job as JSON.
CREATE TABLE epcis_captures (
    capture_id text PRIMARY KEY,
    actor      text NOT NULL,
    job        text NOT NULL
);

-- Events as they were sent. The reports made from one carry its hash, so the audit chain covers it.
CREATE TABLE epcis_events (
    sha256 bytea PRIMARY KEY,
    event  bytea NOT NULL
);
