-- name: unlearnt
SELECT id FROM sessions s
WHERE learnt_to < handed_to AND id % :lanes = :lane AND NOT EXISTS (
    SELECT 1 FROM failures WHERE worker = 'learning' AND item_id = s.id AND set_aside = 1
)
ORDER BY last_at DESC, id DESC LIMIT :limit;

-- name: advance
UPDATE sessions SET learnt_to = :learnt_to
WHERE id = :id AND revision = :revision AND learnt_to = :before RETURNING id;

-- name: prompts
SELECT t.*, coalesce((
    SELECT substr(r.text, 1, 400) FROM turns r
    WHERE r.session_id = t.session_id AND r.id > t.id AND r.role = 'assistant' ORDER BY r.id LIMIT 1
), '') AS reply
FROM turns t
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

-- name: suggest
UPDATE memories SET state = 'suggested' WHERE id = :id;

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
