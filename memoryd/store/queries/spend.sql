-- name: on_day
SELECT max(tokens) AS count FROM spend WHERE day = :day;

-- name: open_day
INSERT INTO spend (day, tokens) VALUES (:day, 0) ON CONFLICT (day) DO NOTHING;

-- name: reserve
UPDATE spend SET tokens = tokens + :tokens WHERE day = :day AND tokens + :tokens <= :cap
RETURNING tokens;

-- name: correct
UPDATE spend SET tokens = tokens + :tokens WHERE day = :day;
