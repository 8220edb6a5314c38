-- name: marks
SELECT (SELECT coalesce(max(id), 0) FROM passages), (SELECT coalesce(max(seq), 0) FROM vectors),
    (SELECT coalesce(max(seq), 0) FROM passage_changes);

-- name: passages
SELECT id, item_id, category, project_id, session_id, position, length, at, speaker
FROM passages WHERE id > :after ORDER BY id;

-- name: vectors
SELECT passage_id, vector FROM vectors WHERE seq > :after AND +model = :model ORDER BY seq;

-- name: changes
SELECT c.passage_id, coalesce(p.project_id, 0)
FROM passage_changes c LEFT JOIN passages p ON p.id = c.passage_id WHERE c.seq > :after;

-- name: postings
-- One string crosses into Python far faster than a row for each passage.
SELECT group_concat(rowid, ' ') FROM passage_terms
WHERE passage_terms MATCH :term AND rowid > :after;
