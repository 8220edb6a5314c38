-- name: turn_page
SELECT t.id, t.text, t.at, t.session_id, s.project_id, coalesce(t.speaker, '') AS speaker,
    t.role, t.form, t.failed
FROM turns t JOIN sessions s ON s.id = t.session_id WHERE t.id IN (:ids) ORDER BY t.id;

-- name: memory_page
SELECT id, text, at, coalesce(session_id, 0) AS session_id, project_id, '' AS speaker, type
FROM memories
WHERE id IN (:ids) AND (
    (state = 'superseded' AND written_by IS NOT NULL) OR (
        state IN ('pending', 'active', 'fading', 'archived')
        AND (closed_at IS NULL OR (state = 'archived' AND coalesce(reflection_kind, '') <> 'inherit'))
    )
)
ORDER BY id;

-- name: distillation_page
SELECT d.id, d.text, d.ended_at AS at, d.session_id, s.project_id, '' AS speaker, d.generation
FROM distillations d JOIN sessions s ON s.id = d.session_id WHERE d.id IN (:ids) ORDER BY d.id;

-- name: turn_sizes
SELECT id, length(text) AS size FROM turns WHERE id > :after ORDER BY id LIMIT :limit;

-- name: turn_count
SELECT count(*) AS count FROM turns;

-- name: memory_sizes
SELECT id, length(text) AS size FROM memories WHERE id > :after ORDER BY id LIMIT :limit;

-- name: memory_count
SELECT count(*) AS count FROM memories;

-- name: distillation_sizes
SELECT id, length(text) AS size FROM distillations WHERE id > :after ORDER BY id LIMIT :limit;

-- name: distillation_count
SELECT count(*) AS count FROM distillations;

-- name: passages
SELECT * FROM passages WHERE kind = :kind AND item_id IN (:ids) ORDER BY id;

-- name: want_vector
INSERT INTO vectors (passage_id) VALUES (:id) ON CONFLICT DO NOTHING;

-- name: drop_vectors
DELETE FROM vectors WHERE passage_id IN (:ids);

-- name: extend_session
UPDATE sessions SET passages = :passages WHERE id = :id AND passages < :passages;

-- name: set_hashes
UPDATE memories SET normal_hash = :normal_hash, signature_hash = :signature_hash WHERE id = :id;

-- name: drop_stray_passages
DELETE FROM passages
WHERE (kind = 'turn' AND NOT EXISTS (SELECT 1 FROM turns WHERE id = item_id))
    OR (kind = 'memory' AND NOT EXISTS (SELECT 1 FROM memories WHERE id = item_id))
    OR (kind = 'distillation' AND NOT EXISTS (SELECT 1 FROM distillations WHERE id = item_id));
