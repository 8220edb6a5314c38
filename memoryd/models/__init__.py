"""The models that memoryd runs or calls."""
