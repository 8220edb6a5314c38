"""Records, requests, events, settings and errors: data only."""
