-- Spreads the big tables over the workers of a Citus cluster. Running it again changes nothing.
-- Their keys are all bigint and they are colocated, so a transaction reaches each group of shards through one
-- connection, and so commits there as one.
SELECT FROM head FOR UPDATE;
-- The shards of a table that already has rows are otherwise filled in parallel, which rules out later steps here.
SET LOCAL citus.multi_shard_modify_mode = 'sequential';

CREATE TABLE IF NOT EXISTS shard_heads (shard_key bigint PRIMARY KEY, seq bigint NOT NULL);

SELECT create_distributed_table(name, key, colocate_with => CASE name WHEN 'shard_heads' THEN 'none' ELSE 'shard_heads' END)
FROM (VALUES
    ('shard_heads', 'shard_key'),
    ('line_facts', 'line_key'),
    ('sku_lines', 'sku_key'),
    ('audit_pages', 'first'),
    ('change_pages', 'first'),
    ('superseded', 'change'),
    ('raw_pages', 'batch'),
    ('carried_pages', 'act'),
    ('dead_letters', 'dlq_id'),
    ('telemetry_segments', 'device_key')
) AS big (name, key)
WHERE name::regclass NOT IN (SELECT logicalrelid FROM pg_dist_partition);

-- Citus commits on the coordinator first and on the workers after, or much later if a machine fails in between.
-- So every commit also moves a copy of the head's seq in each group of shards, and nobody acts on a head before all
-- the copies have reached it.
INSERT INTO shard_heads
SELECT min(key), (SELECT seq FROM head) FROM generate_series(1::bigint, 100000) AS key
GROUP BY get_shard_id_for_distribution_column('shard_heads', key)
ON CONFLICT DO NOTHING;

CREATE OR REPLACE FUNCTION move_shard_heads() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE shard_heads SET seq = NEW.seq;
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER move_shard_heads AFTER UPDATE ON head FOR EACH ROW EXECUTE FUNCTION move_shard_heads();

CREATE OR REPLACE FUNCTION settled(head_seq bigint) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    WHILE (SELECT min(seq) FROM shard_heads) < head_seq LOOP
        IF clock_timestamp() > statement_timestamp() + interval '3 s' THEN
            RAISE 'a worker has yet to finish the commit of entry %', head_seq USING ERRCODE = 'lock_not_available';
        END IF;
        PERFORM pg_sleep(0.002);
    END LOOP;
    RETURN head_seq;
END $$;
