"""The SQLite store's search engine: an in-memory index of terms and vectors."""
