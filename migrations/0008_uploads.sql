-- One row for each batch that is a file or a part of one, or that came through a feed. All of it is in the act's header.
CREATE TABLE upload_batches (
    act           bigint PRIMARY KEY,
    -- A hash of the sender and its `upload`, or else the act's number.
    upload_key    bigint NOT NULL,
    part          integer,
    more          boolean NOT NULL,
    at            timestamptz NOT NULL,
    sender        text NOT NULL,
    stream        text NOT NULL,
    feed          text,
    name          text,
    -- Null for JSON that is no file. Its row only shows that the feed is not silent.
    sha256        text,
    has_document  boolean NOT NULL,
    -- Those that its records name, as a JSON array.
    entities      text NOT NULL,
    resolved      integer NOT NULL,
    collapsed     integer NOT NULL,
    duplicate     integer NOT NULL,
    dead_lettered integer NOT NULL,
    skipped       integer NOT NULL
);
CREATE INDEX ON upload_batches (feed, act) WHERE feed IS NOT NULL;
CREATE INDEX ON upload_batches (act) WHERE sha256 IS NOT NULL;
CREATE INDEX ON upload_batches (upload_key, act) WHERE sha256 IS NOT NULL;
CREATE INDEX ON upload_batches (sender, act) WHERE sha256 IS NOT NULL;
CREATE INDEX ON upload_batches (sha256) WHERE sha256 IS NOT NULL;
-- Only a file of several parts can be unfinished.
CREATE INDEX ON upload_batches (act) WHERE more AND part = 1;
