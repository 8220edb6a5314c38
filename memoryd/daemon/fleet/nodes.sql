CREATE TABLE nodes (
    id text PRIMARY KEY,
    host text NOT NULL,
    pid integer NOT NULL,
    api boolean NOT NULL,
    workers boolean NOT NULL,
    mqtt boolean NOT NULL,
    model text NOT NULL,
    tag text, -- Null until the model's files are known.
    blocked text[] NOT NULL, -- The workers that wait for the model there.
    seen_at timestamptz NOT NULL DEFAULT now()
);
