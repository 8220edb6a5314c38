-- name: suggestions
-- While its session runs, the agent's reply may be missing and the agent itself may take it up.
-- Whether a rule holds in every project is left to a person.
SELECT m.id, m.project_id, m.at FROM memories m JOIN sessions s ON s.id = m.session_id
WHERE m.reflection_kind = 'inherit' AND m.judged = 0 AND m.doubted = 0
    AND (m.state = 'suggested' OR (m.state = 'archived' AND m.closed_at IS NOT NULL))
    AND m.project_id = s.project_id AND s.handoff_due IS NULL AND NOT EXISTS (
        SELECT 1 FROM failures
        WHERE worker = 'judging' AND kind = 'memory' AND item_id = m.id AND set_aside = 1
    )
ORDER BY m.at DESC, m.id DESC;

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

-- name: exchange
-- The last prompt that a memory came from, and the agent's first message before the next prompt.
WITH prompt AS (
    SELECT t.id, t.session_id FROM memory_sources s JOIN turns t ON t.id = s.turn_id
    WHERE s.memory_id = :id AND t.role = 'user' ORDER BY t.at DESC, t.id DESC LIMIT 1
)
SELECT * FROM turns WHERE id IN (
    SELECT id FROM prompt
    UNION ALL
    SELECT (
        SELECT r.id FROM turns r
        WHERE r.session_id = p.session_id AND r.id > p.id AND r.form = 'message'
            AND (r.role = 'assistant' OR (r.role = 'user' AND r.author = 'person'))
        ORDER BY r.id LIMIT 1
    ) FROM prompt p
)
ORDER BY id;

-- name: is_refused
SELECT 1 AS found FROM memory_keys k LEFT JOIN memories m ON m.id = k.memory_id
WHERE k.project_id = :project_id AND k.source_id LIKE :pattern
    AND (m.id IS NULL OR m.doubted = 1 OR m.state IN ('hidden', 'superseded'))
LIMIT 1;

-- name: note_suggestion
UPDATE memories SET judged = 1 WHERE id = :id;

-- name: note_conflict
UPDATE conflicts SET judged = 1 WHERE memory_id = :id AND other_id = :other RETURNING memory_id;
