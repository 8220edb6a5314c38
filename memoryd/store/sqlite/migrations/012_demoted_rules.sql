-- A rule that wording alone adopted is checked once against the present classifier. If it fails, it
-- is demoted to a suggestion, and a hook announces that to the person.
ALTER TABLE memories ADD COLUMN rechecked INTEGER NOT NULL DEFAULT 0;
ALTER TABLE memories ADD COLUMN demoted_at REAL;
ALTER TABLE memories ADD COLUMN announced INTEGER NOT NULL DEFAULT 0;
CREATE INDEX rules_to_recheck ON memories (id)
WHERE rechecked = 0 AND reflection_kind = 'inherit' AND source = 'distillation' AND state = 'active';
CREATE INDEX demoted_rules ON memories (project_id) WHERE demoted_at IS NOT NULL;
