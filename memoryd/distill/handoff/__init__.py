"""A session's handoff: what a colleague would say of it to whoever comes next."""
