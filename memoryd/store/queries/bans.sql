-- name: listed
SELECT length, sieve, digest FROM bans;
