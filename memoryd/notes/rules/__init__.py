"""Learning what lasts from the sentences that a person typed."""
