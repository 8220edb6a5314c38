"""The supervisor, the bus, the schedule, and the service that every door calls."""
