"""The ring buffer behind /latency, on a simulated clock."""

import pytest

from wlac.server.latency_history import LatencyHistory


def test_samples_leave_each_window_when_they_are_too_old():
    times = [1000.0]
    history = LatencyHistory(lambda: times[-1])
    for seconds in [0.015] * 98 + [0.5, 7]:
        history.record_total(seconds)
    history.record_stages([0.005, 0, 0, 0])
    history.record_refusal()
    history.record_busy_time(6)

    times.append(1060)
    report = history.sum_counts().build_report()
    whole, recent = report.windows
    assert (whole.answered, whole.refused, whole.busy_fraction) == (100, 1, 0.1)
    assert whole.percentiles["total"] == pytest.approx((15.02, 15.939, 500))
    assert whole.percentiles["queue"].p50 == 4.75
    assert (recent.answered, recent.percentiles["total"]) == (0, None)
    assert [index for index, point in enumerate(report.chart) if point] == [47]

    for time, expected_count in ((1299, 100), (1300, 1), (9000, 0)):
        times.append(time)
        assert history.sum_counts().build_report().windows[0].answered == expected_count
        history.record_total(0.015)
