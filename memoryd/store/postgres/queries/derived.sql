-- name: set_terms
UPDATE passages SET terms = array_to_tsvector(string_to_array(:terms, ' '))
WHERE id = :id AND terms <> array_to_tsvector(string_to_array(:terms, ' '));
