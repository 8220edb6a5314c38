"""Reading agents' transcripts, and telling which project they belong to."""
