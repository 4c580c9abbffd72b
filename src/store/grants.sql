-- Run at every start, so that it also covers new tables and a restored database.
-- The log's tables may only be read and appended to, by the working role and, until it says otherwise, by the owner.
DO $$
DECLARE
    worker   text := 'dateline_' || left(md5(current_database() || '/' || session_user), 16);
    mutable  text[] := ARRAY['head', 'dead_letters', 'proposals', 'repairs', 'tallies', 'tally_tail', 'telemetry_tail',
                             'shard_heads'];
    relation record;
    has_role boolean := true;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('dateline grants'));
    BEGIN
        IF to_regrole(worker) IS NULL THEN
            EXECUTE format('CREATE ROLE %I NOLOGIN', worker);
        END IF;
        IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = session_user AND rolsuper) THEN
            EXECUTE format('GRANT %I TO %I', worker, session_user);
        END IF;
        -- Citus connects to its workers as the current role. The role has no password, so only pg_hba.conf lets it in.
        IF to_regclass('shard_heads') IS NOT NULL AND NOT (SELECT rolcanlogin FROM pg_roles WHERE rolname = worker) THEN
            EXECUTE format('ALTER ROLE %I LOGIN', worker);
        END IF;
        EXECUTE format('GRANT USAGE ON SCHEMA %I TO %I', current_schema(), worker);
    EXCEPTION WHEN insufficient_privilege THEN
        has_role := false;
    END;

    FOR relation IN
        SELECT oid, relname FROM pg_class
        WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r' AND relname <> '_sqlx_migrations'
          AND relowner = (SELECT relowner FROM pg_class WHERE oid = 'head'::regclass)
    LOOP
        IF has_role AND NOT has_table_privilege(worker, relation.oid, 'INSERT') THEN
            EXECUTE format('GRANT SELECT, INSERT%s ON %I TO %I',
                CASE WHEN relation.relname = ANY (mutable) THEN ', UPDATE, DELETE' END, relation.relname, worker);
        ELSIF NOT has_role AND relation.relname <> ALL (mutable) AND has_table_privilege(relation.oid, 'UPDATE') THEN
            EXECUTE format('REVOKE UPDATE, DELETE, TRUNCATE ON %I FROM %I', relation.relname, session_user);
        END IF;
    END LOOP;
    PERFORM set_config('dateline.role', CASE WHEN has_role THEN worker ELSE 'none' END, false);
END $$;
