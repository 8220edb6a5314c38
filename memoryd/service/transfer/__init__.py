"""Moving a whole store: export, load and migrate."""
