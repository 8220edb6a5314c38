DROP INDEX directives_by_turn;
DROP TABLE directives;

-- Whether format 1 or 2 may have made some of the session's `turn_keys`, by its rules of redaction.
ALTER TABLE sessions ADD COLUMN former_keys INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET former_keys = 1;
