-- The log, and what is derived from it. docs/architecture.md explains the layout.
-- Big tables are append-only and hold many records to a row, since rows and index entries are what a write costs.

-- One row. Whoever locks it is the writer, which makes every number below gapless and in commit order.
CREATE TABLE head (
    only_row       boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    seq            bigint NOT NULL,
    hash           bytea NOT NULL,
    changes        bigint NOT NULL,
    disputes       bigint NOT NULL,
    policy_version integer NOT NULL,
    at             timestamptz NOT NULL
) WITH (fillfactor = 10);
INSERT INTO head VALUES (true, 0, decode(repeat('00', 32), 'hex'), 0, 0, 0, 'epoch');

-- Returns once everything up to this entry is visible. On one machine it is already; see `dateline distribute`.
CREATE FUNCTION settled(head_seq bigint) RETURNS bigint LANGUAGE sql RETURN head_seq;

-- One for each batch, policy change, ruling, repair step or recorded read. Its number is its first entry's seq.
CREATE TABLE acts (
    act         bigint PRIMARY KEY,
    last_seq    bigint NOT NULL,
    last_change bigint NOT NULL,
    at          timestamptz NOT NULL,
    hash        bytea NOT NULL,
    header      text NOT NULL
);
CREATE INDEX ON acts (at, act);

-- Audit entries as JSON lines, exactly as they are hashed and exported. `days` counts from 1970-01-01 and
-- `instants` is in microseconds; with `tags` they let a filter skip pages. `marks` has two bytes of a hash of each
-- movement's instant, since late reports make the ranges of many pages overlap.
CREATE TABLE audit_pages (
    first    bigint PRIMARY KEY,
    last     bigint NOT NULL,
    act      bigint NOT NULL,
    days     int8range,
    instants int8range,
    marks    bytea NOT NULL,
    tags     integer[] NOT NULL,
    lines    text NOT NULL
);
CREATE INDEX ON audit_pages USING gin (tags) WITH (gin_pending_list_limit = 256);
CREATE INDEX ON audit_pages USING gist (days);

-- The change feed, in the same form.
CREATE TABLE change_pages (LIKE audit_pages, PRIMARY KEY (first));
CREATE INDEX ON change_pages USING gin (tags) WITH (gin_pending_list_limit = 256);
CREATE INDEX ON change_pages USING gist (days, instants);

-- Booked now is every booking or amendment that is not listed here.
CREATE TABLE superseded (
    change    bigint PRIMARY KEY,
    by_change bigint NOT NULL
);

-- Records as they were sent, compressed with zstd.
CREATE TABLE raw_pages (
    batch   bigint NOT NULL,
    page    integer NOT NULL,
    records bytea NOT NULL,
    PRIMARY KEY (batch, page)
);
ALTER TABLE raw_pages ALTER records SET STORAGE EXTERNAL;

-- What each act added to or changed on a line, or on several lines of one ASN, compressed with lz4.
-- The keys are hashes: the real ids are inside `facts`.
CREATE TABLE line_facts (
    line_key bigint NOT NULL,
    act      bigint NOT NULL,
    facts    bytea NOT NULL
);
ALTER TABLE line_facts ALTER facts SET STORAGE EXTERNAL;
CREATE INDEX ON line_facts (line_key);

-- Each line once, by its SKU, with the act that began it.
CREATE TABLE sku_lines (
    sku_key  bigint NOT NULL,
    line_key bigint NOT NULL,
    act      bigint NOT NULL
);
CREATE INDEX ON sku_lines (sku_key, line_key);

CREATE TABLE policies (
    version  integer PRIMARY KEY,
    act      bigint NOT NULL,
    at       timestamptz NOT NULL,
    actor    text NOT NULL,
    -- Loaded by `serve --policy`, not through the API.
    is_file  boolean NOT NULL,
    document text NOT NULL
);

CREATE TABLE fx_rates (
    from_currency  text NOT NULL,
    to_currency    text NOT NULL,
    valid_from     timestamptz NOT NULL,
    act            bigint NOT NULL,
    -- A rate never reaches days that this version had already closed.
    policy_version integer NOT NULL,
    rate           numeric NOT NULL,
    PRIMARY KEY (from_currency, to_currency, valid_from, act)
);

-- `dispute` is the whole entry as JSON; the other columns are for finding it.
CREATE TABLE dead_letters (
    dlq_id         bigint PRIMARY KEY,
    -- The act that last changed it.
    revision       bigint NOT NULL,
    opened_at      timestamptz NOT NULL,
    changed_at     timestamptz NOT NULL,
    watermark      timestamptz,
    day            date NOT NULL,
    stream         text NOT NULL,
    status         text NOT NULL,
    failure_reason text NOT NULL,
    sku_id         text,
    asn_id         text,
    device_id      text,
    source         text NOT NULL,
    partner        text,
    entity         text NOT NULL,
    -- Of all its records, as a JSON array, if they are of several.
    entities       text,
    gap_s          integer,
    -- Among its records' instants.
    earliest       timestamptz,
    latest         timestamptz,
    dispute        text NOT NULL,
    -- Where an unreadable reading is filed, so that a readable resend can clear it.
    filed_at       timestamptz
);
-- These have few values, which a B-tree stores once each. So it is small enough to serve any of them, read whole.
CREATE INDEX ON dead_letters (status, failure_reason, stream, entity, source, partner);
CREATE INDEX ON dead_letters (day);
CREATE INDEX ON dead_letters (opened_at);
CREATE INDEX ON dead_letters (dlq_id) WHERE entities IS NOT NULL;
CREATE INDEX ON dead_letters (sku_id) WHERE sku_id IS NOT NULL;
CREATE INDEX ON dead_letters (asn_id) WHERE asn_id IS NOT NULL;
CREATE INDEX ON dead_letters (device_id) WHERE device_id IS NOT NULL;
CREATE INDEX ON dead_letters (filed_at) WHERE status = 'open' AND filed_at IS NOT NULL;

-- Rulings that wait for a second person.
CREATE TABLE proposals (
    dlq_id   bigint PRIMARY KEY,
    -- The act that proposed it, and the revision of the entry that it was about.
    proposal bigint NOT NULL,
    revision bigint NOT NULL,
    ruling   text NOT NULL
);

-- A repair's id is the act that started it. `job` is its request, position and counts as JSON.
CREATE TABLE repairs (
    repair_id bigint PRIMARY KEY,
    status    text NOT NULL,
    job       text NOT NULL
);

-- Counts by day. Writers only append to the tail, which is folded into `tallies` every few seconds and before a read.
CREATE TABLE tally_tail (deltas bytea NOT NULL);
ALTER TABLE tally_tail ALTER deltas SET STORAGE EXTERNAL;
CREATE TABLE tallies (
    metric   text NOT NULL,
    day      date NOT NULL,
    -- Of entity and counter, which together can be too long for an index.
    digest   bytea NOT NULL,
    entity   text NOT NULL,
    counter  text NOT NULL,
    count    bigint NOT NULL,
    quantity numeric NOT NULL,
    PRIMARY KEY (metric, day, digest)
) WITH (fillfactor = 70);
CREATE INDEX ON tallies (metric, entity, day) WHERE metric IN ('dead_letters', 'standing');

CREATE TABLE idempotency_keys (
    actor   text NOT NULL,
    key     text NOT NULL,
    request bytea NOT NULL,
    answer  bytea NOT NULL,
    PRIMARY KEY (actor, key)
);

-- lz4 is several times faster than the default, but not in every build of Postgres.
DO $$ BEGIN
    ALTER TABLE audit_pages ALTER lines SET COMPRESSION lz4;
    ALTER TABLE change_pages ALTER lines SET COMPRESSION lz4;
    ALTER TABLE dead_letters ALTER dispute SET COMPRESSION lz4;
    ALTER TABLE idempotency_keys ALTER answer SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN NULL;
END $$;

-- For people at a psql prompt. The service does not read these, and they scan every page.

CREATE VIEW audit_entries AS
SELECT entry.seq, coalesce(entry.kind, 'report') AS kind, acts.at AS resolved_at, acts.header::json ->> 'actor' AS actor,
       acts.act, entry.sku_id, entry.asn_id, entry.event_type, entry.device_id, entry.source, entry.entity,
       entry.event_ts, entry.fiscal_day, entry.resolve_status, entry.failure_reason, entry.rule,
       CASE WHEN entry.resolve_status = 'RESOLVED' THEN entry.source ELSE entry.winner_node END AS winner_node,
       entry.movement_id, entry.dlq_id, entry.detail
FROM audit_pages
JOIN acts USING (act),
     string_to_table(rtrim(lines, E'\n'), E'\n') AS line,
     json_to_record(line::json) AS entry (
         seq bigint, kind text, sku_id text, asn_id text, event_type text, device_id text, source text, entity text,
         event_ts timestamptz, fiscal_day date, resolve_status text, failure_reason text, rule text,
         winner_node text, movement_id bigint, dlq_id bigint, detail text);

CREATE VIEW changes AS
SELECT change.change, change.kind, movement.*
FROM change_pages,
     string_to_table(rtrim(lines, E'\n'), E'\n') AS line,
     json_to_record(line::json) AS change (change bigint, kind text, movement json),
     json_to_record(change.movement) AS movement (
         movement_id bigint, sku_id text, asn_id text, event_type text, quantity numeric, uom text,
         event_ts timestamptz, instant_key timestamptz, "precision" text, fiscal_day date, receiving_entity text,
         winner_node text, amount numeric, currency text);

CREATE VIEW movements AS
SELECT changes.* FROM changes LEFT JOIN superseded USING (change)
WHERE kind <> 'WITHDRAWN' AND by_change IS NULL;
