-- name: sessions
-- Notes are written in order, so a session waits while an earlier one is still being read.
SELECT id, project_id, last_at AS at FROM sessions s
WHERE asked_to < handed_to AND noted_to < handed_to AND left_to < handed_to AND handoff_due IS NULL
    AND NOT EXISTS (
        SELECT 1 FROM sessions e
        WHERE e.handoff_due IS NOT NULL AND e.last_at < s.last_at AND e.project_id + 0 = s.project_id
            AND NOT EXISTS (
                SELECT 1 FROM failures WHERE worker = 'handoff' AND item_id = e.id AND set_aside = 1
            )
    )
    AND NOT EXISTS (
        SELECT 1 FROM failures WHERE worker = 'judging' AND kind IN ('session', 'prompts')
            AND item_id = s.id AND set_aside = 1
    )
ORDER BY last_at DESC, id DESC;

-- name: recent_projects
SELECT id FROM (
    SELECT p.id, (SELECT max(last_at) FROM sessions WHERE project_id = p.id) AS at FROM projects p
) worked WHERE at IS NOT NULL ORDER BY at DESC LIMIT :limit;

-- name: newest
SELECT id FROM sessions WHERE project_id = :project_id AND parent IS NULL AND turns > 0
ORDER BY last_at DESC, id DESC LIMIT :limit;

-- name: later_notes
SELECT 1 AS found FROM sessions
WHERE project_id = :project_id AND last_at > :at AND started_at > :at AND noted_to > 0 LIMIT 1;

-- name: prompts
SELECT * FROM turns WHERE session_id = :id AND id > :after AND role = 'user'
ORDER BY id LIMIT :limit;

-- name: note_asked
UPDATE sessions SET asked_to = :turn_id WHERE id = :id AND asked_to < :turn_id RETURNING id;

-- name: through_gateway
SELECT 1 AS found FROM turn_keys WHERE session_id = :id AND route = 'gateway' LIMIT 1;

-- name: conflicts
SELECT DISTINCT m.id, m.project_id, m.at
FROM conflicts c JOIN memories m ON m.id = c.memory_id JOIN memories o ON o.id = c.other_id
WHERE c.judged = 0 AND c.memory_id > c.other_id
    AND m.state || '' IN ('active', 'fading') AND o.state || '' IN ('active', 'fading')
    AND NOT EXISTS (
        SELECT 1 FROM failures
        WHERE worker = 'judging' AND kind = 'conflict' AND item_id = m.id AND set_aside = 1
    )
ORDER BY m.at DESC, m.id DESC;

-- name: pairs
SELECT memory_id, other_id FROM conflicts
WHERE memory_id IN (:ids) AND memory_id > other_id AND judged = 0 ORDER BY memory_id DESC, other_id;

-- name: note_conflict
UPDATE conflicts SET judged = 1 WHERE memory_id = :id AND other_id = :other RETURNING memory_id;
