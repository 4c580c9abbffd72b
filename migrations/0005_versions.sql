-- Rules versions, the state that an act carries over from older rules, and a guard against older releases.

-- That of the last act; 0 while the log is empty.
ALTER TABLE head ADD rules_version integer NOT NULL DEFAULT 0;
UPDATE head SET rules_version = 1 WHERE seq > 0;

-- Each act that raised the rules version. Its header holds the checkpoint of all that came before it.
CREATE TABLE upgrades (
    act           bigint PRIMARY KEY,
    rules_version integer NOT NULL
);

-- Part of the log: JSON lines, exactly as they are hashed and exported after their act's changes.
CREATE TABLE carried_pages (
    act   bigint NOT NULL,
    page  integer NOT NULL,
    lines bytea NOT NULL,
    PRIMARY KEY (act, page)
);

-- Which encoding `deltas` and `lines` are in.
ALTER TABLE tally_tail ADD format smallint NOT NULL DEFAULT 1;
ALTER TABLE telemetry_tail ADD format smallint NOT NULL DEFAULT 1;
ALTER TABLE telemetry_segments ADD format smallint NOT NULL DEFAULT 1;

-- Each of the service's connections says which is the last migration that its release knows. The database does the
-- checking, so that it also stops a process that was already running, and 0.1.0, which says nothing.
CREATE FUNCTION refuse_older_release() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF current_setting('application_name') = 'dateline'
       AND coalesce(nullif(current_setting('dateline.last_migration', true), '')::bigint, 0)
           < (SELECT max(version) FROM _sqlx_migrations) THEN
        RAISE 'a newer release of dateline has migrated this database; replace this process with that release'
            USING ERRCODE = 'read_only_sql_transaction';
    END IF;
    RETURN NULL;
END $$;

-- Every act moves the head. The others are written without one.
CREATE TRIGGER refuse_older_release BEFORE UPDATE ON head EXECUTE FUNCTION refuse_older_release();
CREATE TRIGGER refuse_older_release BEFORE INSERT ON repairs EXECUTE FUNCTION refuse_older_release();
CREATE TRIGGER refuse_older_release BEFORE INSERT ON tallies EXECUTE FUNCTION refuse_older_release();
CREATE TRIGGER refuse_older_release BEFORE INSERT ON epcis_events EXECUTE FUNCTION refuse_older_release();
CREATE TRIGGER refuse_older_release BEFORE INSERT ON epcis_captures EXECUTE FUNCTION refuse_older_release();

-- An act's time decides what `as_of` answers and which stamps are in the future, so two clocks have to agree on it.
CREATE FUNCTION refuse_wrong_clock(reading timestamptz) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    IF reading NOT BETWEEN clock_timestamp() - interval '5 min' AND clock_timestamp() + interval '5 min' THEN
        RAISE 'the service''s clock says % and the database''s says %; set the one that is wrong',
              date_trunc('second', reading), date_trunc('second', clock_timestamp())
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
END $$;

CREATE FUNCTION check_clock() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF current_setting('application_name') LIKE 'dateline%' THEN
        PERFORM refuse_wrong_clock(NEW.at);
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER check_clock BEFORE UPDATE ON head FOR EACH ROW EXECUTE FUNCTION check_clock();
