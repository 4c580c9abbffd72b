-- Readings are JSON lines, one for each version of a reading; the last one written counts. A commit appends its lines
-- to the tail in a few rows, whatever devices they are of. A full tail is moved into segments, device by device.

CREATE TABLE telemetry_devices (
    plant_id  text COLLATE "C" NOT NULL,
    device_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (plant_id, device_id)
);

-- `devices` holds the low half of each device's key.
CREATE TABLE telemetry_tail (
    act     bigint NOT NULL,
    part    integer NOT NULL,
    devices integer[] NOT NULL,
    lines   text NOT NULL,
    PRIMARY KEY (act, part)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- One device's lines from at most 24 hours. The key is a hash: the real ids are in each line.
CREATE TABLE telemetry_segments (
    device_key bigint NOT NULL,
    first_at   timestamptz NOT NULL,
    last_at    timestamptz NOT NULL,
    act        bigint NOT NULL,
    part       integer NOT NULL,
    -- The number of lines, with a long one counting as several.
    weight     integer NOT NULL,
    lines      text NOT NULL
);
CREATE INDEX ON telemetry_segments (device_key, last_at, first_at);

ALTER TABLE telemetry_tail ALTER lines SET STORAGE MAIN;
ALTER TABLE telemetry_segments ALTER lines SET STORAGE MAIN;
DO $$ BEGIN
    ALTER TABLE telemetry_tail ALTER lines SET COMPRESSION lz4;
    ALTER TABLE telemetry_segments ALTER lines SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN NULL;
END $$;

-- Called once for each device, so that each call is one index scan and, on Citus, goes to one shard.
CREATE FUNCTION last_segment_at(key bigint) RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN (SELECT last_at FROM telemetry_segments WHERE device_key = key ORDER BY last_at DESC LIMIT 1);
END $$;

CREATE FUNCTION segments_within(key bigint, start timestamptz, stop timestamptz, head bigint)
RETURNS TABLE (act bigint, part integer, lines text) LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN QUERY SELECT segment.act, segment.part, segment.lines FROM telemetry_segments AS segment
    WHERE device_key = key AND last_at >= start AND last_at < stop + interval '24 hours' AND first_at < stop
      AND segment.act <= head;
END $$;

-- For people at a psql prompt. The service does not read it, and it scans every row.
CREATE VIEW readings AS
SELECT plant_id, device_id, timestamptz 'epoch' + at * interval '1 microsecond' AS utc_ts, line ->> 9 AS local_ts,
       (line ->> 7)::numeric AS sequence_id,
       timestamptz 'epoch' + (line ->> 8)::bigint * interval '1 microsecond' AS arrival_ts, line -> 12 AS signals,
       coalesce((line -> 10 -> 2)::boolean, false) AS pass_assumed, batch_id, index
FROM (
    SELECT DISTINCT ON (1, 2, 3, 4, 5, 6)
           line ->> 0 AS plant_id, line ->> 1 AS device_id, (line -> 2)::bigint AS at, (line -> 3)::bigint AS batch_id,
           (line -> 4)::integer AS index, coalesce(line -> 11 ? 'corrections', false) AS is_corrected, line
    FROM (SELECT act, part, lines FROM telemetry_segments UNION ALL SELECT act, part, lines FROM telemetry_tail) AS stored,
         string_to_table(rtrim(lines, E'\n'), E'\n') WITH ORDINALITY AS version (text, place),
         CAST(text AS jsonb) AS line
    ORDER BY 1, 2, 3, 4, 5, 6, act DESC, part DESC, place DESC
) AS latest
WHERE line ->> 6 = 'kept';
