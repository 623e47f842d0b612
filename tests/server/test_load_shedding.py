"""Request order, load shedding and deadlines, with an injected clock."""

import asyncio
from contextlib import suppress

import pytest

from wlac.server.errors import Overloaded, Superseded
from wlac.server.scheduling.load_shedding import LoadSheddingConfig, LoadSheddingPolicy
from wlac.server.scheduling.queued_request import QueuedRequest, RequestClass, Sender
from wlac.server.scheduling.request_queue import RequestQueue

CONFIG = LoadSheddingConfig(deadline_seconds=2)


class QueueHarness:
    def __init__(self, loop):
        self.loop = loop
        self.now = 100.0
        self.queue = RequestQueue(LoadSheddingPolicy(CONFIG, clock=lambda: self.now))

    def add_request(self, client=None, request_class=RequestClass.KEYSTROKE, caller=None):
        future = self.loop.create_future()
        sender = Sender(client=client, caller=caller or client)
        request = QueuedRequest(list, sender, request_class, future)
        self.queue.add(request)
        return request

    def start_requests(self):
        return list(iter(self.queue.start_next_request, None))

    def get_error_codes(self, requests):
        self.loop.run_until_complete(asyncio.sleep(0))
        return [request.future.result().code for request in requests if request.future.done()]


@pytest.fixture
def harness():
    loop = asyncio.new_event_loop()
    yield QueueHarness(loop)
    loop.close()


def test_burst_is_queued_until_deadline(harness):
    requests = [harness.add_request(str(index)) for index in range(100)]
    harness.now += 1
    assert harness.start_requests() == requests[:16]
    assert not harness.get_error_codes(requests)
    harness.now += 1.5
    assert not harness.start_requests()
    assert harness.get_error_codes(requests) == ["deadline"] * 84


def test_overload_sheds_old_requests_and_new_clients_then_recovers(harness):
    requests = []
    for index in range(CONFIG.max_backlog + 1):
        harness.now += 0.007
        requests.append(harness.add_request(str(index)))
    with pytest.raises(Overloaded):
        harness.add_request("new client")
    assert harness.start_requests() == requests[:-7:-1]
    harness.now += CONFIG.shedding_deadline_seconds - 0.03
    assert not harness.start_requests()
    assert [bool(request.cancel_error) for request in requests[-6:]] == [True] + [False] * 5
    assert harness.get_error_codes(requests) == ["overloaded"] * 27
    harness.now += CONFIG.shedding_duration_seconds
    later_requests = [harness.add_request(f"later {index}") for index in range(10)]
    assert harness.start_requests()[-10:] == later_requests


@pytest.mark.parametrize(("client_count", "expected_is_shedding"), [(3, False), (20, True)])
def test_only_refusals_of_many_clients_prolong_shedding(
    harness, client_count, expected_is_shedding
):
    for index in range(CONFIG.max_backlog + 1):
        harness.now += 0.007
        harness.add_request(str(index))
    for index in range(200):
        harness.now += 0.005
        harness.start_requests()
        with suppress(Overloaded):
            harness.add_request(f"retrying {index % client_count}")
        if not harness.queue.policy.is_shedding(harness.now):
            break
    assert harness.queue.policy.is_shedding(harness.now) is expected_is_shedding


def test_heavy_client_does_not_starve_other_clients(harness):
    request_classes = [RequestClass.LONG_RUNNING] * 30 + [RequestClass.KEYSTROKE] * 30
    heavy_requests = [
        harness.add_request("heavy", request_class) for request_class in request_classes
    ]
    expected_count = CONFIG.max_long_jobs_per_client + CONFIG.max_keystrokes_per_client
    assert len(harness.start_requests()) == expected_count
    keystroke = harness.add_request("light")
    heavy_requests += [harness.add_request("heavy") for _ in range(CONFIG.max_queued_keystrokes)]
    assert harness.get_error_codes(heavy_requests)
    assert not harness.get_error_codes([keystroke])
    assert harness.start_requests()[0] is keystroke


def test_long_job_starts_beside_heavy_jobs_of_other_clients(harness):
    for client in ("a", "a", "a", "b", "b", "c", "c"):
        harness.add_request(client, RequestClass.LONG_RUNNING)
    assert len(harness.start_requests()) == 6
    light_request = harness.add_request("light", RequestClass.LONG_RUNNING)
    assert harness.start_requests() == [light_request]


def test_caller_that_varies_client_leaves_long_job_slots_to_others(harness):
    for index in range(20):
        harness.add_request(str(index), RequestClass.LONG_RUNNING, caller="heavy")
    assert len(harness.start_requests()) == CONFIG.max_long_jobs_per_caller
    light_request = harness.add_request("light", RequestClass.LONG_RUNNING)
    keystroke = harness.add_request("20", caller="heavy")
    assert harness.start_requests() == [keystroke, light_request]


def test_time_in_nested_pauses_does_not_count_toward_deadline(harness):
    request = harness.add_request()
    harness.queue.policy.pause()
    harness.queue.policy.pause()
    harness.queue.policy.resume()
    harness.now += 2 * CONFIG.deadline_seconds
    assert not harness.queue.policy.is_past_deadline(request, harness.now)
    harness.now += 2 * CONFIG.deadline_seconds
    harness.queue.policy.resume()
    assert harness.start_requests() == [request]


def test_keystroke_supersedes_running_requests_but_continuation_spares_keystrokes(harness):
    def send_request(seq, request_class):
        is_continuation = request_class is RequestClass.LONG_RUNNING
        sender = Sender(client="a", seq=seq, is_continuation=is_continuation)
        request = QueuedRequest(list, sender, request_class, harness.loop.create_future())
        harness.queue.add(request)
        return request

    keystroke = send_request(1, RequestClass.KEYSTROKE)
    continuation = send_request(2, RequestClass.LONG_RUNNING)
    assert harness.start_requests() == [keystroke, continuation]
    harness.queue.cancel_superseded_requests(Sender(client="b", seq=3))
    assert not (keystroke.cancel_error or continuation.cancel_error)
    send_request(3, RequestClass.KEYSTROKE)
    assert isinstance(continuation.cancel_error, Superseded)
    assert isinstance(keystroke.cancel_error, Superseded)
