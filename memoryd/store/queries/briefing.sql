-- name: ranked
-- The concatenation keeps the planner on the index that has this order.
SELECT * FROM memories
WHERE project_id = :project_id AND type = :type AND at <= :until AND doubted = 0
    AND note_kind IS NULL AND (
    state || '' IN ('active', 'fading')
    OR (:past = 1 AND closed_at IS NULL AND state || '' = 'archived')
    OR (:past = 1 AND (SELECT s.at FROM memories s WHERE s.id = memories.superseded_by) > :until)
)
ORDER BY pinned DESC, importance DESC, at DESC, id DESC LIMIT :limit;

-- name: types
SELECT p.id AS project_id, t.type FROM projects p, (
    SELECT 'error' AS type UNION ALL SELECT 'decision' UNION ALL SELECT 'preference'
    UNION ALL SELECT 'insight' UNION ALL SELECT 'fact'
) t
WHERE p.id IN (:projects)
    AND EXISTS (SELECT 1 FROM memories m WHERE m.project_id = p.id AND m.type = t.type);

-- name: branches
SELECT DISTINCT branch FROM (
    SELECT branch FROM sessions WHERE project_id = :project_id ORDER BY last_at DESC LIMIT 200
) latest
WHERE branch IS NOT NULL;

-- name: reflections
SELECT * FROM memories
WHERE reflection_kind = :kind AND project_id IN (:projects) AND state IN (:states)
    AND at <= :until AND doubted = 0 AND (
        (state <> 'superseded' AND closed_at IS NULL) OR (state = 'superseded' AND coalesce(
            closed_at, (SELECT s.at FROM memories s WHERE s.id = memories.superseded_by)
        ) > :until)
    )
ORDER BY pinned DESC, CASE WHEN :kind = 'inherit' THEN importance ELSE 0 END DESC, at DESC, id DESC
LIMIT :limit;

-- name: count_rules
SELECT count(*) AS count FROM memories
WHERE reflection_kind = 'inherit' AND project_id IN (:projects) AND state = 'active'
    AND at <= :until;

-- name: corrections
SELECT * FROM (
    SELECT old.id, old.text, new.id AS new_id, new.text AS new_text, 1 AS replaced
    FROM memories old JOIN memories new ON new.id = old.superseded_by
    WHERE old.state = 'superseded' AND old.project_id IN (:projects) AND new.at <= :until
        AND new.doubted = 0
    ORDER BY new.id DESC LIMIT :limit
) replacements
UNION ALL
SELECT * FROM (
    SELECT old.id, old.text, new.id AS new_id, new.text AS new_text, 0 AS replaced
    FROM (SELECT * FROM conflicts ORDER BY memory_id DESC LIMIT :links) c
    JOIN memories new ON new.id = c.memory_id JOIN memories old ON old.id = c.other_id
    WHERE new.project_id + 0 IN (:projects) AND new.at <= :until AND new.doubted = 0
        AND new.state || '' IN ('active', 'fading', 'archived')
        AND (old.at < new.at OR (old.at = new.at AND old.id < new.id))
        AND NOT EXISTS (SELECT 1 FROM memories d WHERE d.duplicate_of = old.id AND d.at >= new.at)
    ORDER BY new.at DESC, new.id DESC LIMIT :limit
) rivals;

-- name: naming
SELECT * FROM memories
WHERE project_id IN (:projects) AND type IN ('decision', 'error')
    AND state || '' IN ('active', 'fading') AND doubted = 0 AND closed_at IS NULL
    AND replace(text || paths, :name, '') <> text || paths
ORDER BY pinned DESC, importance DESC, at DESC LIMIT :limit;

-- name: overtaken
SELECT DISTINCT session_id FROM memories
WHERE session_id IN (:sessions) AND written_by IS NOT NULL AND (
    doubted = 1 OR state || '' IN ('superseded', 'hidden')
    OR (closed_at IS NOT NULL AND coalesce(reflection_kind, '') <> 'inherit')
);

-- name: settled_keys
-- Those of memories that were forgotten, or are anything but a suggestion.
SELECT k.source_id FROM memory_keys k LEFT JOIN memories m ON m.id = k.memory_id
WHERE k.project_id IN (:projects) AND k.source_id IN (:keys) AND (
    m.id IS NULL OR m.doubted = 1
    OR NOT (m.state = 'suggested' OR (m.state = 'archived' AND m.closed_at IS NOT NULL))
);

-- name: first_prompts
SELECT * FROM turns WHERE session_id = :session_id AND role = 'user' AND at <= :until
ORDER BY id LIMIT :limit;

-- name: last_prompts
SELECT * FROM turns WHERE session_id = :session_id AND role = 'user' AND at <= :until
ORDER BY id DESC LIMIT :limit;

-- name: compacted_at
SELECT at FROM turns WHERE session_id = :session_id AND form = 'summary' ORDER BY id DESC LIMIT 1;
