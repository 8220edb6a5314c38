-- name: unlearnt
SELECT id FROM sessions s
WHERE learnt_to < handed_to AND id % :lanes = :lane AND NOT EXISTS (
    SELECT 1 FROM failures WHERE worker = 'learning' AND kind = 'session' AND item_id = s.id AND set_aside = 1
)
ORDER BY last_at DESC, id DESC LIMIT :limit;

-- name: advance
UPDATE sessions SET learnt_to = :learnt_to
WHERE id = :id AND revision = :revision AND learnt_to = :before RETURNING id;

-- name: prompts
SELECT t.* FROM turns t
WHERE t.session_id = :session_id AND t.id > :after AND t.id <= :until AND t.role = 'user'
ORDER BY t.id LIMIT :limit;

-- name: of_projects
SELECT * FROM memories
WHERE reflection_kind = 'inherit' AND project_id IN (:projects) AND state <> 'duplicate'
ORDER BY id DESC LIMIT :limit;

-- name: elsewhere
SELECT m.* FROM memories m LEFT JOIN sessions s ON s.id = m.session_id
WHERE m.reflection_kind = 'inherit' AND m.state IN ('pending', 'active')
    AND NOT m.project_id IN (:projects) AND s.confined = 0
ORDER BY m.id DESC LIMIT :limit;

-- name: sessions_of
SELECT count(DISTINCT t.session_id) AS count
FROM memory_sources s JOIN turns t ON t.id = s.turn_id WHERE s.memory_id IN (:ids);

-- name: affirmed_at
SELECT m.id, m.at, coalesce(max(a.at), m.at) AS affirmed_at
FROM memories m LEFT JOIN accesses a
    ON a.item_id = m.id AND a.kind = 'memory' AND a.reason IN ('confirmed', 'restated')
WHERE m.id IN (:ids) GROUP BY m.id, m.at;

-- name: said_in
SELECT * FROM memories
WHERE session_id IN (:sessions) AND reflection_kind || '' = 'inherit' AND at <= :until
    AND importance >= :least AND doubted = 0 AND project_id <> 1
    AND (state = 'suggested' OR (state = 'archived' AND closed_at IS NOT NULL))
ORDER BY importance DESC, at DESC LIMIT :limit;

-- name: second
UPDATE memories SET written_by = :writer, importance = :likelihood
WHERE id = :id AND source = 'distillation';

-- name: to_recheck
SELECT id FROM memories m
WHERE rechecked = 0 AND reflection_kind = 'inherit' AND source = 'distillation' AND state = 'active'
    AND NOT EXISTS (
        SELECT 1 FROM failures
        WHERE worker = 'learning' AND kind = 'memory' AND item_id = m.id AND set_aside = 1
    )
ORDER BY id LIMIT :limit;

-- name: note_rechecked
UPDATE memories SET rechecked = 1 WHERE id = :id;

-- name: demote
-- Whatever a person or a writer has written, pinned, reworded, restated or confirmed stays.
UPDATE memories SET state = 'suggested', demoted_at = :now, importance = :importance
WHERE id = :id AND state = 'active' AND pinned = 0 AND replaces IS NULL AND written_by IS NULL
    AND NOT EXISTS (SELECT 1 FROM rewordings WHERE memory_id = :id)
    AND NOT EXISTS (
        SELECT 1 FROM accesses WHERE item_id = :id AND kind = 'memory' AND reason = 'confirmed'
    )
    AND NOT EXISTS (
        SELECT 1 FROM memories d
        WHERE d.duplicate_of = :id AND (d.source <> 'distillation' OR d.written_by IS NOT NULL)
    )
RETURNING id;

-- name: demoted
SELECT * FROM memories
WHERE demoted_at IS NOT NULL AND state = 'suggested' AND (:told_too = 1 OR announced = 0)
    AND (:everywhere = 1 OR project_id IN (:projects))
ORDER BY id;

-- name: note_announced
UPDATE memories SET announced = 1 WHERE id IN (:ids);

-- name: note_retraction
INSERT INTO retractions (turn_id) VALUES (:turn_id) ON CONFLICT DO NOTHING;

-- name: retractions
SELECT t.*, s.confined FROM retractions r
JOIN turns t ON t.id = r.turn_id JOIN sessions s ON s.id = t.session_id
WHERE s.project_id = :project_id AND t.at >= :since ORDER BY t.at DESC, t.id DESC LIMIT :limit;

-- name: offers_to
SELECT * FROM offers WHERE agent = :agent AND session = :session;

-- name: offer
SELECT * FROM offers WHERE id = :id;

-- name: add_offer
INSERT INTO offers (id, agent, session, sentence, retires, at)
VALUES (:id, :agent, :session, :sentence, :retires, :at);

-- name: expire_offers
DELETE FROM offers WHERE at < :before;

-- name: take_offer
UPDATE offers SET taken = 1 WHERE id = :id AND taken = 0 RETURNING id;
