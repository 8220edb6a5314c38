-- name: add
INSERT INTO passages (
    id, kind, item_id, category, project_id, session_id, position, speaker, at, start, stop, length,
    terms
) VALUES (
    :id, :kind, :item_id, :category, :project_id, :session_id, :position, :speaker, :at, :start,
    :stop, :length, array_to_tsvector(string_to_array(:terms, ' '))
);

-- name: add_terms
-- Empty: `add` has stored the terms.

-- name: set_vector
UPDATE vectors SET model = :model, vector = :vector::halfvec WHERE passage_id = :id;

-- name: with_prefix
SELECT id FROM passages
WHERE terms @@ (:prefix::text || chr(58) || '*')::tsquery
    AND (:everywhere = 1 OR project_id IN (:projects))
ORDER BY id DESC LIMIT :limit;
