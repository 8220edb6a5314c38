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
    OR (kind = 'session' AND item_id IN (:sessions))
    OR (kind IN ('turn', 'segment') AND NOT EXISTS (
        SELECT 1 FROM turns t WHERE t.id = failures.item_id AND NOT t.session_id IN (:sessions)
    ))
    OR (kind = 'passage' AND NOT EXISTS (SELECT 1 FROM passages p WHERE p.id = failures.item_id));

-- name: drop_last_errors
UPDATE workers SET last_error = NULL;

-- name: holds
SELECT 1 AS held WHERE EXISTS (SELECT 1 FROM turns WHERE id IN (:turns))
    OR EXISTS (SELECT 1 FROM memories WHERE id IN (:memories))
    OR EXISTS (SELECT 1 FROM distillations WHERE id IN (:distillations));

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
