-- name: set_terms
INSERT OR REPLACE INTO passage_terms (rowid, terms) VALUES (:id, :terms);

-- name: drop_stray_terms
DELETE FROM passage_terms WHERE rowid NOT IN (SELECT id FROM passages);

-- name: drop_broken_vectors
-- All of one model's vectors have the same length.
WITH usual AS (
    SELECT model, size, max(count) FROM (
        SELECT model, length(vector) AS size, count(*) AS count FROM vectors
        WHERE length(vector) > 0 GROUP BY model, size
    ) GROUP BY model
)
DELETE FROM vectors WHERE model <> '' AND NOT EXISTS (
    SELECT 1 FROM usual WHERE usual.model = vectors.model AND size = length(vectors.vector)
);
