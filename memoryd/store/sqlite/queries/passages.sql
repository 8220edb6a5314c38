-- name: add_terms
INSERT INTO passage_terms (rowid, terms) VALUES (:id, :terms);

-- name: set_vector
-- Replacing gives the row a new seq, by which the in-memory index finds it.
INSERT OR REPLACE INTO vectors (passage_id, model, vector)
SELECT id, :model, :vector FROM passages WHERE id = :id;

-- name: with_prefix
SELECT p.id FROM passage_terms t CROSS JOIN passages p ON p.id = t.rowid
WHERE passage_terms MATCH '"' || :prefix || '"*' AND (:everywhere = 1 OR p.project_id IN (:projects))
ORDER BY t.rowid DESC LIMIT :limit;
