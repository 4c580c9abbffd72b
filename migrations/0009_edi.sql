-- These tables decide which records a document gives. Each batch logs the rows that it adds.

-- Each version of an X12 or EDIFACT document that came in. `document` is a hash of its node, type and number.
CREATE TABLE edi_versions (
    document  bigint  NOT NULL,
    batch     bigint  NOT NULL,
    position  integer NOT NULL,
    purpose   text    NOT NULL,
    issued    bigint  NOT NULL,
    digest    bigint  NOT NULL,
    -- The ASNs of its lines other than its own number, with a line feed between them.
    shipments text    NOT NULL
);
CREATE INDEX ON edi_versions (document);
CREATE INDEX ON edi_versions (document) WHERE purpose NOT IN ('original', 'copy');

-- What an EPCIS event says and which reports it gave, as JSON. `event` is a hash of its node and id. Of an event's
-- rows, that of the latest batch holds.
CREATE TABLE epcis_entries (
    event bigint NOT NULL,
    batch bigint NOT NULL,
    entry bytea  NOT NULL,
    PRIMARY KEY (event, batch)
);

-- Finds events by a hash of an item, a container or a transaction.
CREATE TABLE epcis_keys (
    key   bigint NOT NULL,
    event bigint NOT NULL,
    batch bigint NOT NULL
);
CREATE INDEX ON epcis_keys (key);
