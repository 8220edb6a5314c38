-- name: add
INSERT INTO passages (
    id, kind, item_id, category, project_id, session_id, position, speaker, at, start, stop, length
) VALUES (
    :id, :kind, :item_id, :category, :project_id, :session_id, :position, :speaker, :at, :start,
    :stop, :length
);

-- name: want_vector
INSERT INTO vectors (passage_id, at) VALUES (:id, :at);

-- name: remove
DELETE FROM passages WHERE kind = :kind AND item_id IN (:ids);

-- name: of_items
SELECT id FROM passages WHERE kind = :kind AND item_id IN (:ids) ORDER BY id;

-- name: get
SELECT p.id, p.kind, p.item_id, p.category, p.at, p.start, p.project_id,
    j.name AS project, s.name AS session,
    substr(
        coalesce(t.text, m.text, d.text),
        CAST(p.start + 1 AS INTEGER), CAST(p.stop - p.start AS INTEGER)
    ) AS text,
    t.source_id, t.speaker, coalesce(t.tool, m.reflection_kind) AS detail,
    CASE WHEN p.kind = 'turn' THEN (
        SELECT count(*) FROM accesses WHERE item_id = t.id AND kind = 'turn' AND reason = 'doubted'
    ) ELSE m.doubted END AS doubted
FROM passages p
JOIN projects j ON j.id = p.project_id
LEFT JOIN sessions s ON s.id = p.session_id
LEFT JOIN turns t ON p.kind = 'turn' AND t.id = p.item_id
LEFT JOIN memories m ON p.kind = 'memory' AND m.id = p.item_id
LEFT JOIN distillations d ON p.kind = 'distillation' AND d.id = p.item_id
WHERE p.id IN (:ids);

-- name: prose
SELECT id FROM passages WHERE category IN (0, 1) OR kind = 'memory' ORDER BY id DESC LIMIT :limit;

-- name: never_embedded
SELECT passage_id FROM vectors
WHERE model = '' AND passage_id / :run % :lanes = :lane
    AND passage_id NOT IN (SELECT item_id FROM failures WHERE kind = 'passage' AND set_aside = 1)
ORDER BY at DESC, passage_id DESC LIMIT :limit;

-- name: unembedded
-- Two ranges rather than <>, so that the index skips all that is done.
SELECT passage_id FROM (
    SELECT passage_id FROM vectors WHERE model < :model
    UNION ALL
    SELECT passage_id FROM vectors WHERE model > :model
) waiting
WHERE passage_id NOT IN (SELECT item_id FROM failures WHERE kind = 'passage' AND set_aside = 1)
    AND passage_id / :run % :lanes = :lane
LIMIT :limit;

-- name: count_unembedded
SELECT count(*) AS count FROM (
    SELECT passage_id FROM vectors WHERE model < :model
    UNION ALL
    SELECT passage_id FROM vectors WHERE model > :model
) waiting
WHERE passage_id NOT IN (SELECT item_id FROM failures WHERE kind = 'passage' AND set_aside = 1);
