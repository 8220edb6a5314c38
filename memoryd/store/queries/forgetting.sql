-- name: files
SELECT DISTINCT file, session_id FROM turns WHERE file IS NOT NULL;

-- name: sessions_in
SELECT * FROM sessions WHERE project_id = :project_id ORDER BY id;

-- name: turns_of
SELECT id FROM turns WHERE session_id IN (:sessions) ORDER BY id;

-- name: memories_of
SELECT id FROM memories WHERE session_id IN (:sessions) OR project_id = :project_id ORDER BY id;

-- name: add_rewording
INSERT INTO rewordings (memory_id, first_id)
VALUES (:id, coalesce((SELECT first_id FROM rewordings WHERE memory_id = :earlier), :earlier));

-- name: copy_sources
INSERT INTO memory_sources (memory_id, turn_id)
SELECT :id, turn_id FROM memory_sources WHERE memory_id = :earlier;

-- name: places
SELECT id, project_id, superseded_by FROM memories WHERE id IN (:ids);

-- name: bar
INSERT INTO memory_keys (project_id, source_id, memory_id) VALUES (:project_id, :source_id, :id)
ON CONFLICT DO NOTHING;

-- name: interrupt
UPDATE sessions SET revision = revision + 1 WHERE id IN (:sessions);

-- name: drop_edits
-- An edit may quote any memory of its project, so only those of other projects are kept.
DELETE FROM edits WHERE :everywhere = 1 OR conversation NOT IN (
    SELECT agent || ' ' || name FROM sessions GROUP BY agent, name
    HAVING max(CASE WHEN project_id IN (:projects) THEN 1 ELSE 0 END) = 0
);

-- name: drop_failures
DELETE FROM failures
WHERE (kind = 'memory' AND item_id IN (:memories))
    OR (kind IN ('session', 'prompts') AND item_id IN (:sessions))
    OR (kind IN ('turn', 'segment') AND NOT EXISTS (
        SELECT 1 FROM turns t WHERE t.id = failures.item_id AND NOT t.session_id IN (:sessions)
    ))
    OR (kind = 'passage' AND NOT EXISTS (SELECT 1 FROM passages p WHERE p.id = failures.item_id));

-- name: drop_last_errors
UPDATE workers SET last_error = NULL;

-- name: old_outputs
-- A segment that kept failing was skipped, so its turns are not distilled.
SELECT t.id FROM turns t
WHERE t.id > :after AND t.form = 'result' AND t.at < :before AND t.text <> :note AND EXISTS (
    SELECT 1 FROM distillations d
    WHERE d.session_id = t.session_id AND d.generation = 0
        AND t.id BETWEEN d.first_turn AND d.last_turn
)
ORDER BY t.id LIMIT :limit;

-- name: blank_outputs
UPDATE turns SET text = :note, tokens = :tokens WHERE id IN (:ids);

-- name: seal
UPDATE sessions SET sealed_to = distilled_to, revision = revision + 1
WHERE id IN (
    SELECT t.session_id FROM turns t JOIN sessions s ON s.id = t.session_id
    WHERE t.id IN (:ids) AND t.id > s.sealed_to
);

-- name: turn_texts
SELECT t.id, coalesce(t.speaker || ': ', '') || t.text AS text FROM turns t
WHERE t.id > :after
    AND (lower(t.text) LIKE :pattern ESCAPE '!' OR lower(t.speaker) LIKE :pattern ESCAPE '!')
    AND (:everywhere = 1 OR (SELECT project_id FROM sessions WHERE id = t.session_id) IN (:projects))
ORDER BY t.id LIMIT :limit;

-- name: memory_texts
SELECT id, text FROM memories
WHERE id > :after AND lower(text) LIKE :pattern ESCAPE '!'
    AND (:everywhere = 1 OR project_id IN (:projects))
ORDER BY id LIMIT :limit;

-- name: distillation_texts
SELECT d.id, d.text || d.ledger AS text FROM distillations d
WHERE d.id > :after AND lower(d.text || d.ledger) LIKE :pattern ESCAPE '!'
    AND (:everywhere = 1 OR (SELECT project_id FROM sessions WHERE id = d.session_id) IN (:projects))
ORDER BY d.id LIMIT :limit;

-- name: labels
SELECT DISTINCT kind, label FROM (
    SELECT 'project' AS kind, name AS label FROM projects
    UNION ALL SELECT 'project', key FROM project_keys
    UNION ALL SELECT 'session', name FROM sessions
    UNION ALL SELECT 'branch', branch FROM sessions
    UNION ALL SELECT 'folder', folder FROM sessions
    UNION ALL SELECT 'transcript', file FROM turns
    UNION ALL SELECT 'tool', tool FROM turns
    UNION ALL SELECT 'source id', source_id FROM turn_keys
    UNION ALL SELECT 'source id', source_id FROM memory_keys
) labels
WHERE lower(label) LIKE :pattern ESCAPE '!';

-- name: mask
UPDATE turns SET text = :text, speaker = :speaker WHERE id = :id;

-- name: deletions
SELECT * FROM deletions;

-- name: count_deletion
UPDATE deletions SET committed = committed + 1;

-- name: note_scrubbed
UPDATE deletions SET scrubbed = :deletions WHERE scrubbed < :deletions;

-- name: wordings
WITH chosen AS (
    SELECT m.id, coalesce(r.first_id, m.id) AS first_id
    FROM memories m LEFT JOIN rewordings r ON r.memory_id = m.id WHERE m.id IN (:ids)
), related AS (
    SELECT id AS chosen_id, first_id AS id FROM chosen
    UNION
    SELECT c.id, r.memory_id FROM chosen c JOIN rewordings r ON r.first_id = c.first_id
)
SELECT id FROM chosen
UNION
SELECT m.id FROM related r JOIN memories m ON m.id = r.id
WHERE :later = 1 OR (m.id < r.chosen_id AND m.state IN ('superseded', 'duplicate'))
ORDER BY id;

-- name: extracted_after
SELECT * FROM memories m
WHERE session_id = :session_id AND source = 'distillation'
    AND EXISTS (SELECT 1 FROM memory_sources WHERE memory_id = m.id AND turn_id > :id)
ORDER BY id;

-- name: sessions_of
SELECT DISTINCT session_id FROM distillations WHERE id IN (:ids);

-- name: projects_of
SELECT project_id FROM sessions WHERE id IN (:sessions)
UNION
SELECT project_id FROM memories WHERE id IN (:memories);
