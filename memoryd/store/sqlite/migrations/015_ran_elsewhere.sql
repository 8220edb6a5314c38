-- Some of its turns came from another machine, whose checkout git cannot be asked about.
ALTER TABLE sessions ADD COLUMN ran_elsewhere INTEGER NOT NULL DEFAULT 0;
