-- name: pages
PRAGMA integrity_check(5);

-- name: broken_references
SELECT "table", count(*) FROM pragma_foreign_key_check GROUP BY 1;

-- name: open_postings
-- FTS5's own check is a write. Reading every posting needs no lock.
CREATE VIRTUAL TABLE temp.postings USING fts5vocab (main, passage_terms, instance);

-- name: unsearchable
SELECT count(*) FROM passages p LEFT JOIN passage_terms t ON t.rowid = p.id
WHERE t.rowid IS NULL
    OR (t.terms GLOB '*[a-z0-9]*' AND p.id NOT IN (SELECT DISTINCT doc FROM temp.postings));

-- name: orphans
SELECT count(*) FROM passages WHERE CASE kind
    WHEN 'turn' THEN item_id NOT IN (SELECT id FROM turns)
    WHEN 'memory' THEN item_id NOT IN (SELECT id FROM memories)
    ELSE item_id NOT IN (SELECT id FROM distillations)
END;

-- name: misshapen_vectors
SELECT coalesce(sum(vectors - commonest), 0) FROM (
    SELECT sum(alike) AS vectors, max(alike) AS commonest FROM (
        SELECT model, count(*) AS alike FROM vectors WHERE model != ''
        GROUP BY model, length(vector)
    ) GROUP BY model
);
