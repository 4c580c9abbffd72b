-- The acts that took back the ruling on a dead letter.
CREATE TABLE undoings (
    dlq_id bigint NOT NULL,
    act    bigint NOT NULL,
    PRIMARY KEY (dlq_id, act)
);
