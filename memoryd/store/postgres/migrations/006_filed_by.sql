-- A digest of the grant of the named token that began the session, or 0 for the home's own token.
ALTER TABLE sessions ADD COLUMN filed_by BIGINT NOT NULL DEFAULT 0;
