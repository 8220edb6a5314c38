"""The home folder and what is in it: settings, the lock, the log and the token."""
