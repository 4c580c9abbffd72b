-- Run at every start, so that it also covers new tables and a restored database.
-- The log's tables may only be read and appended to, by the working role and, until it says otherwise, by the owner.
DO $$
DECLARE
    worker   text := 'dateline_' || left(md5(current_database() || '/' || session_user), 16);
    mutable  text[] := ARRAY['head', 'dead_letters', 'proposals', 'repairs', 'tallies', 'tally_tail', 'telemetry_tail',
                             'shard_heads'];
    relation record;
    needed   text;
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
        worker := session_user;
    END;

    -- A write is checked against the last migration.
    IF NOT has_table_privilege(worker, '_sqlx_migrations', 'SELECT') THEN
        EXECUTE format('GRANT SELECT ON _sqlx_migrations TO %I', worker);
    END IF;

    FOR relation IN
        SELECT oid, relname FROM pg_class
        WHERE relnamespace = quote_ident(current_schema())::regnamespace AND relkind = 'r' AND relname <> '_sqlx_migrations'
          AND relowner = (SELECT relowner FROM pg_class WHERE oid = 'head'::regclass)
    LOOP
        FOREACH needed IN ARRAY CASE WHEN relation.relname = ANY (mutable) THEN '{SELECT,INSERT,UPDATE,DELETE}'::text[]
                                     ELSE '{SELECT,INSERT}' END
        LOOP
            IF has_role AND NOT has_table_privilege(worker, relation.oid, needed) THEN
                EXECUTE format('GRANT %s ON %I TO %I', needed, relation.relname, worker);
            END IF;
        END LOOP;
        CONTINUE WHEN relation.relname = ANY (mutable);

        -- Default privileges can have given more. What the role inherits from another is not ours to take away.
        FOR attempt IN 1..2 LOOP
            EXIT WHEN NOT (has_any_column_privilege(worker, relation.oid, 'UPDATE')
                           OR has_table_privilege(worker, relation.oid, 'DELETE, TRUNCATE'));
            IF attempt = 2 THEN
                RAISE 'the role % can change the log''s table %, through a role that it is a member of (%); revoke that',
                    worker, relation.relname,
                    (SELECT string_agg(rolname, ', ') FROM pg_roles WHERE rolname <> worker AND pg_has_role(worker, oid, 'USAGE'));
            END IF;
            EXECUTE format('REVOKE UPDATE, DELETE, TRUNCATE ON %I FROM PUBLIC, %I', relation.relname, worker);
        END LOOP;
    END LOOP;
    PERFORM set_config('dateline.role', CASE WHEN has_role THEN worker ELSE 'none' END, false);
END $$;
