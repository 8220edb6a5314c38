-- name: listed
SELECT * FROM bans;
