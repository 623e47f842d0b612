"""Goodput under overload: the real queue and policy, with simulated translators and inference."""

import heapq
from collections import Counter
from dataclasses import dataclass, field
from random import Random

import pytest
from cachetools import LRUCache

from wlac.server.errors import ApiError
from wlac.server.scheduling.load_shedding import LoadSheddingConfig, LoadSheddingPolicy
from wlac.server.scheduling.queued_request import QueuedRequest, RequestClass, Sender
from wlac.server.scheduling.request_queue import RequestQueue

# The costs of t5-small on the machine of docs/operating/performance.md.
PASS_SECONDS, JOB_SECONDS, ENCODER_SECONDS = 0.0025, 0.0015, 0.012
CACHED_SEGMENT_COUNT = 30
KEYSTROKES_PER_SEGMENT = 45
PAUSE_SECONDS = 0.15
WARM_UP_SECONDS = 4


@dataclass(eq=False)
class SimulatedRequest(QueuedRequest):
    simulation: Simulation = None
    pass_count: int = 0

    def set_outcome(self, outcome):
        self.simulation.record_outcome(self, outcome)


@dataclass
class Simulation:
    """`slowdown` multiplies every cost, as a slower or busier host does."""

    slowdown: float
    now: float = 0.0
    latencies: list = field(default_factory=list)
    response_counts: Counter = field(default_factory=Counter)
    error_counts: Counter = field(default_factory=Counter)

    def run(self, pauses_by_client, seconds=15, keystrokes_per_segment=KEYSTROKES_PER_SEGMENT):
        random, cache, running = Random(0), LRUCache(CACHED_SEGMENT_COUNT), []
        policy = LoadSheddingPolicy(LoadSheddingConfig(deadline_seconds=2), lambda: self.now)
        queue = RequestQueue(policy)
        arrivals = [
            (random.random(), client, random.randrange(keystrokes_per_segment))
            for client in pauses_by_client
        ]
        heapq.heapify(arrivals)
        while self.now < WARM_UP_SECONDS + seconds:
            while request := queue.start_next_request():
                running.append(request)
            for request in [request for request in running if request.cancel_error]:
                running.remove(request)
                queue.finish_request(request, request.cancel_error)
            segments = {request.sender.segment_hash for request in running}
            miss_count = sum(cache.get(segment) is None for segment in segments)
            cache.update(dict.fromkeys(segments, True))
            step_seconds = PASS_SECONDS + JOB_SECONDS * len(running) + ENCODER_SECONDS * miss_count
            end_time = self.now + self.slowdown * step_seconds if running else self.now
            if not (running or queue):
                end_time = arrivals[0][0]
            while arrivals[0][0] <= end_time:
                self.now, client, seq = arrivals[0]
                next_time = self.now + pauses_by_client[client] * random.uniform(2 / 3, 4 / 3)
                heapq.heapreplace(arrivals, (next_time, client, seq + 1))
                segment_hash = hash((client, seq // keystrokes_per_segment))
                sender = Sender(0, client, seq, segment_hash=segment_hash)
                request = SimulatedRequest(list, sender, RequestClass.KEYSTROKE, None)
                request.simulation, request.pass_count = self, random.choice([1, 1, 1, 2, 2, 4])
                try:
                    queue.add(request)
                except ApiError as error:
                    request.set_outcome(error)
            self.now = end_time
            for request in running[:]:
                request.pass_count -= 1
                if not request.pass_count:
                    running.remove(request)
                    queue.finish_request(request, None)
        self.goodput = len(self.latencies) / seconds
        self.p99_seconds = sorted(self.latencies)[int(0.99 * len(self.latencies))]
        return self

    def record_outcome(self, request, outcome):
        if self.now > WARM_UP_SECONDS and outcome:
            self.error_counts[outcome.code] += 1
        elif self.now > WARM_UP_SECONDS:
            self.latencies.append(self.now - request.enqueue_time)
            self.response_counts[request.sender.client] += 1


def create_translators(count):
    return dict.fromkeys(range(count), PAUSE_SECONDS)


@pytest.mark.parametrize(
    ("slowdown", "capacity", "max_p99_seconds"), [(1, 25, 0.1), (3, 7, 0.1), (8, 3, 0.35)]
)
def test_goodput_stays_flat_at_five_times_the_capacity(slowdown, capacity, max_p99_seconds):
    at_capacity = Simulation(slowdown).run(create_translators(capacity))
    overloaded = Simulation(slowdown).run(create_translators(5 * capacity))
    assert set(at_capacity.error_counts) <= {"overtaken"}
    assert overloaded.goodput > 0.75 * at_capacity.goodput
    assert overloaded.p99_seconds < max_p99_seconds
    assert len(overloaded.response_counts) > 2 * capacity  # the admitted clients rotate


def test_goodput_stays_flat_if_every_request_has_a_new_source():
    at_capacity, overloaded = (
        Simulation(1).run(create_translators(count), keystrokes_per_segment=1) for count in (8, 40)
    )
    assert overloaded.goodput > 0.8 * at_capacity.goodput


def test_flooding_client_gets_only_what_translators_leave():
    simulation = Simulation(1).run(create_translators(10) | {-1: 0.002}, seconds=10)
    keystroke_count = 10 / PAUSE_SECONDS
    assert all(simulation.response_counts[index] > 0.9 * keystroke_count for index in range(10))
    assert simulation.response_counts[-1]
