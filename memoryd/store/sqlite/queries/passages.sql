-- name: add_terms
INSERT INTO passage_terms (rowid, terms) VALUES (:id, :terms);

-- name: set_vector
-- Replacing gives the row a new seq, by which the in-memory index finds it.
INSERT OR REPLACE INTO vectors (passage_id, model, vector)
SELECT id, :model, :vector FROM passages WHERE id = :id;
