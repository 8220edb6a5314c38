-- name: places
SELECT id, kind, length, anchor FROM edits WHERE conversation = :conversation ORDER BY length;

-- name: bodies
SELECT kind, length, body FROM edits WHERE id IN (:ids) ORDER BY length;

-- name: save
INSERT INTO edits (conversation, kind, length, anchor, at, body)
VALUES (:conversation, :kind, :length, :anchor, :at, :body)
ON CONFLICT (conversation, length, anchor, kind) DO UPDATE SET at = :at, body = :body;

-- name: expire
DELETE FROM edits WHERE conversation IN (
    SELECT conversation FROM edits GROUP BY conversation HAVING max(at) < :before
);
