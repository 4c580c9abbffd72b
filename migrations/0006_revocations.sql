-- The acts that revoke a token or a subject. What each revokes is in its header.
CREATE TABLE revocations (act bigint PRIMARY KEY);
