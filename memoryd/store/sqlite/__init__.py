"""The default store: one SQLite file, with one writer."""
