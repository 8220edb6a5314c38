-- What was forgotten or revoked, and when. See `store/tables/tombstones.py`.
CREATE TABLE tombstones (
    digest BIGINT PRIMARY KEY,
    at DOUBLE PRECISION NOT NULL
);
