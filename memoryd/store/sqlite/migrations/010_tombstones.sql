-- What was forgotten or revoked, and when. See `store/tables/tombstones.py`.
CREATE TABLE tombstones (
    digest INTEGER PRIMARY KEY,
    at REAL NOT NULL
) STRICT;

-- One row: when the store began, or 0 if that was before this table. A backup with an earlier
-- time is of another store, which was lost.
CREATE TABLE origin (began REAL NOT NULL) STRICT;
INSERT INTO origin (began) SELECT CASE
    WHEN EXISTS (SELECT 1 FROM sqlite_sequence WHERE name IN ('sessions', 'memories')) THEN 0
    ELSE (julianday('now') - 2440587.5) * 86400
END;
