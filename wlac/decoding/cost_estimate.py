"""A running estimate of a network's speed, for sizing work to a time limit on any hardware."""

MAX_STEP_SECONDS = 0.02
"""The target duration of the longest uninterruptible work on the inference thread."""
MIN_SAMPLE_TOKENS = 8
"""A smaller run is dominated by its fixed cost, so it is a sample only if it is at the limit."""
SMOOTHING_FACTOR = 0.25
"""The weight of the latest sample."""


class CostEstimate:
    """An exponential moving average of the seconds per token."""

    def __init__(self, min_token_count: int, max_seconds: float = MAX_STEP_SECONDS) -> None:
        self._min_token_count, self._max_seconds = min_token_count, max_seconds
        self._sample_count = 0
        self.seconds_per_token = 0.0
        self.max_token_count = min_token_count
        """The number of tokens that take `max_seconds`, but at least `min_token_count`."""

    def record_run(self, token_count: int, seconds: float) -> None:
        if token_count >= min(MIN_SAMPLE_TOKENS, self.max_token_count):
            self._sample_count += 1
            weight = max(SMOOTHING_FACTOR, 1 / self._sample_count)
            self.seconds_per_token += weight * (seconds / token_count - self.seconds_per_token)
            token_count = int(self._max_seconds / max(self.seconds_per_token, 1e-9))
            self.max_token_count = max(token_count, self._min_token_count)
