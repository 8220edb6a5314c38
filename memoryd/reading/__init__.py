"""One reading of a session: its structure, with no opinion of what matters in it."""
