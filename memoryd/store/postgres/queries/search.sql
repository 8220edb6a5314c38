-- name: scope
(:everywhere = 1 OR p.project_id IN (:projects))
AND (:any_session = 1 OR p.session_id IN (:sessions))
AND (:any_category = 1 OR p.category IN (:categories))
AND p.at BETWEEN :since AND :until
AND (:required = '' OR p.terms @@ nullif(:required, '')::tsquery)

-- name: size
SELECT count(*) AS total, coalesce(avg(length), 0)::float AS mean_length FROM passages
WHERE :everywhere = 1 OR project_id IN (:projects);

-- name: frequencies
SELECT term, (
    SELECT count(*) FROM passages
    WHERE terms @@ term::tsquery AND (:everywhere = 1 OR project_id IN (:projects))
) AS count
FROM unnest(:terms::text[]) AS term;

-- name: by_terms
SELECT p.id FROM passages p WHERE p.terms @@ :any_of::tsquery AND {search.scope}
ORDER BY (
    SELECT sum(idf) FROM unnest(:terms::tsquery[], :idf::float[]) AS asked (term, idf)
    WHERE p.terms @@ term
) / (:constant + :per_term * p.length) DESC, p.id DESC
LIMIT :size;

-- name: nearest_exactly
-- Given a join, the planner would read every vector in the store to find those in the scope.
WITH measured AS MATERIALIZED (
    SELECT p.id, (
        SELECT v.vector <=> :vector::halfvec FROM vectors v
        WHERE v.passage_id = p.id AND v.model = :model
    ) AS distance
    FROM passages p WHERE {search.scope}
)
SELECT id FROM measured WHERE distance IS NOT NULL ORDER BY distance, id DESC LIMIT :size;

-- name: nearest
SELECT p.id FROM vectors v JOIN passages p ON p.id = v.passage_id
WHERE v.model = :model AND {search.scope}
ORDER BY v.vector::halfvec({dimensions}) <=> :vector::halfvec({dimensions}) LIMIT :size;

-- name: pool
-- Subqueries again, since the planner would join by hashing every passage.
WITH wanted AS (
    SELECT unnest(found.id || ARRAY(
        SELECT near.id FROM passages near
        WHERE found.position > 0 AND near.session_id = found.session_id
            AND near.position BETWEEN greatest(found.position - :reach, 1) AND found.position + :reach
    )) AS id
    FROM passages found WHERE found.id IN (:ids)
)
SELECT p.id, p.item_id, p.category, p.session_id, p.position, p.speaker, p.at, p.length,
    (
        SELECT 1 - (v.vector <=> :vector::halfvec) FROM vectors v
        WHERE v.passage_id = p.id AND v.model = :model
    ) AS similarity,
    (
        SELECT halfvec_send(v.vector) FROM vectors v
        WHERE :with_vectors = 1 AND v.passage_id = p.id AND v.model = :model
    ) AS vector,
    ARRAY(SELECT p.terms @@ term FROM unnest(:terms::tsquery[]) AS term) AS matches
FROM passages p WHERE p.id = ANY(ARRAY(SELECT id FROM wanted)) AND {search.scope} ORDER BY p.id;
