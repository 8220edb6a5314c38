"""What a session is told unasked: its briefing at the start, and hints during the work."""
