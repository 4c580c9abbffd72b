-- The acts besides `policies` that raise the policy's version: changes to the catalog, closings and reopenings.
-- What each did is in its header and its raw records.
CREATE TABLE amendments (
    version integer PRIMARY KEY,
    act     bigint NOT NULL
);

-- Every reopening that was proposed. Only an entity's last one can still be waiting.
CREATE TABLE proposed_reopenings (
    entity text NOT NULL,
    act    bigint NOT NULL,
    PRIMARY KEY (entity, act)
);
