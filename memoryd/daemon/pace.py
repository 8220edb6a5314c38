"""Estimating when a backlog will be gone, from how fast it has shrunk."""

# Over a shorter time, one slow batch would decide the estimate.
LEAST_SECONDS = 3.0


class Pace:
    def __init__(self) -> None:
        self._peak, self._peak_at = 0, 0.0

    def seconds_left(self, backlog: int, now: float) -> float | None:
        """Note the backlog, and estimate from its fall since its peak. None if it is too soon."""
        if not backlog or backlog >= self._peak:
            self._peak, self._peak_at = backlog, now
            return None
        if (elapsed := now - self._peak_at) < LEAST_SECONDS:
            return None
        return round(backlog * elapsed / (self._peak - backlog), 1)
