-- The batch whose header has this row's hash. It is 0 for those of 0.1.0, which the upgrade pins.
ALTER TABLE idempotency_keys ADD act bigint NOT NULL DEFAULT 0;
