"""Background work, each piece behind the same small interface."""
