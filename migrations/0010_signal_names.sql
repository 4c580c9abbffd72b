-- A state holds until the next one is sent, which may be months later. Each segment lists a hash of every signal that
-- it has, so that the last one with a state is found in the index. NULL is a segment that may have any.
ALTER TABLE telemetry_segments ADD COLUMN names integer[];

CREATE INDEX telemetry_segments_by_device ON telemetry_segments (device_key, last_at, first_at) INCLUDE (weight, names);
DROP INDEX telemetry_segments_device_key_last_at_first_at_idx;
