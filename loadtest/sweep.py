"""Search for the maximum number of virtual users within a latency budget."""

from collections.abc import Callable

from wlac.loadtest.report import LoadMeasurement
from wlac.progress import console

MAX_VIRTUAL_USERS = 400
"""Keeps their connections below the file descriptor limit of `select`."""
RELATIVE_TOLERANCE = 0.1


def sweep_user_count(
    measure_load: Callable[[int], LoadMeasurement], initial_count: int, max_p99_ms: float
) -> list[LoadMeasurement]:
    """Double the user count until a step fails, then bisect. Return all steps, by user count."""
    steps: list[LoadMeasurement] = []
    max_passing, min_failing = 0, MAX_VIRTUAL_USERS + 1
    user_count = initial_count
    while min_failing - max_passing > max(1, RELATIVE_TOLERANCE * max_passing):
        step = measure_load(user_count)
        steps.append(step)
        console.print(f"{user_count} translators: p99 {step.latency_ms['http'].p99:.1f} ms")
        if step.meets_latency_budget(max_p99_ms):
            max_passing = user_count
        else:
            min_failing = user_count
        if min_failing > MAX_VIRTUAL_USERS:
            user_count = min(2 * max_passing, MAX_VIRTUAL_USERS)
        else:
            user_count = (max_passing + min_failing) // 2
    return sorted(steps, key=lambda step: step.translators)
