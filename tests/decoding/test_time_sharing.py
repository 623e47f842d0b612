"""How a batch shares time between jobs, with simulated work and a simulated clock."""

from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

import pytest

from wlac.decoding.continuous_batching import BatchJob, ContinuousBatch
from wlac.decoding.coroutines import KvCacheFull, gather_coroutines, run_coroutine

PASS_SECONDS, ITEM_SECONDS = 0.003, 0.001
MAX_DELAY_SECONDS = 0.04


@dataclass(eq=False)
class Item:
    executor: Simulation


class Simulation:
    def __init__(self):
        self.now = 0.0
        self.pass_sizes = []
        self.outcomes = {}
        self.wake_count = 0
        self.batch = ContinuousBatch(self.count_wake, lambda: self.now, min_items_per_step=8)

    def count_wake(self):
        self.wake_count += 1

    def execute(self, items):
        self.now += PASS_SECONDS + ITEM_SECONDS * len(items)
        self.pass_sizes.append(len(items))

    def run_passes(self, pass_count, item_count, resume_seconds=0.0):
        for _ in range(pass_count):
            self.now += resume_seconds
            yield [Item(self) for _ in range(item_count)]

    def add_job(self, name, create_coroutine, is_long_running=False, **options):
        def record_outcome(outcome):
            self.outcomes[name] = outcome

        self.batch.add(BatchJob(create_coroutine, record_outcome, is_long_running, **options))

    def run_until_finished(self, name):
        while name not in self.outcomes:
            self.batch.step()
        return self.now


HEAVY_JOBS = {
    "wide passes": (20, 700),
    "many passes": (1000, 8),
    "slow resumes": (100, 1, 0.015),
    "slow resumes and wide passes": (20, 100, 0.015),
    "slow resumes without passes": (1000, 0, 0.002),
}


@pytest.mark.parametrize("pass_count", [3, 20])
@pytest.mark.parametrize("job_count, is_long_running", [(1, False), (1, True), (8, True)])
@pytest.mark.parametrize("heavy_job", HEAVY_JOBS.values(), ids=HEAVY_JOBS)
def test_heavy_jobs_barely_delay_a_keystroke(heavy_job, job_count, is_long_running, pass_count):
    keystroke_seconds = pass_count * (PASS_SECONDS + 2 * ITEM_SECONDS)
    for earlier_step_count in range(12):
        simulation = Simulation()
        for index in range(job_count):
            simulation.add_job(
                index, lambda s=simulation: s.run_passes(*heavy_job), is_long_running
            )
        # A short job is known to be heavy only once it has cost more than the keystroke.
        while pass_count > 3 and simulation.now < keystroke_seconds:
            simulation.batch.step()
        arrival_time = simulation.now
        for _ in range(earlier_step_count):
            arrival_time = simulation.now  # the keystroke just misses this step
            simulation.batch.step()
        simulation.add_job("keystroke", lambda s=simulation: s.run_passes(pass_count, 2))
        delay = simulation.run_until_finished("keystroke") - arrival_time - keystroke_seconds
        assert delay < MAX_DELAY_SECONDS


@pytest.mark.parametrize("is_long_running", [False, True])
def test_heavy_job_advances_while_keystrokes_never_pause(is_long_running):
    simulation = Simulation()
    simulation.add_job("heavy", lambda: simulation.run_passes(10, 50), is_long_running)
    for index in range(1000):
        simulation.add_job(index, lambda: simulation.run_passes(3, 2))
        simulation.batch.step()
        simulation.batch.step()
    assert "heavy" in simulation.outcomes


def test_long_job_of_short_steps_gets_its_share_between_consecutive_keystrokes():
    simulation = Simulation()
    simulation.add_job("long", lambda: simulation.run_passes(100, 1), is_long_running=True)
    for index in range(55):  # 5.5 s in all, against the long job's 0.4 s
        simulation.add_job(index, lambda: simulation.run_passes(20, 2))
        simulation.run_until_finished(index)
        simulation.batch.step()
    assert "long" in simulation.outcomes


def test_long_jobs_get_equal_time_whatever_their_step_size():
    simulation = Simulation()
    for name in "ab":
        simulation.add_job(name, lambda: simulation.run_passes(1000, 500), is_long_running=True)
    for _ in range(100):
        simulation.batch.step()
    start_time = simulation.now
    simulation.add_job("light", lambda: simulation.run_passes(40, 1), is_long_running=True)
    light_seconds = 40 * (PASS_SECONDS + ITEM_SECONDS)
    assert simulation.run_until_finished("light") - start_time < 4 * light_seconds


def test_keystrokes_share_every_pass():
    simulation = Simulation()
    for index in range(10):
        simulation.add_job(index, lambda: simulation.run_passes(4, 3))
    simulation.run_until_finished(9)
    assert simulation.pass_sizes == [30] * 4


def test_job_waits_for_its_future_without_blocking_others():
    def wait_for_future(future):
        yield [future, Item(simulation)]
        return "done"

    simulation, futures = Simulation(), {"succeeds": Future(), "fails": Future()}
    for name, future in futures.items():
        simulation.add_job(name, lambda future=future: wait_for_future(future))
    simulation.add_job("other", lambda: simulation.run_passes(2, 5))
    simulation.run_until_finished("other")
    assert simulation.batch.is_blocked and simulation.pass_sizes == [5, 5]
    futures["succeeds"].set_result(None)
    futures["fails"].set_exception(error := MemoryError())
    assert simulation.wake_count == 2
    simulation.run_until_finished("succeeds")
    assert simulation.outcomes == {"other": None, "succeeds": "done", "fails": error}
    assert simulation.pass_sizes == [5, 5, 1]


@pytest.mark.parametrize("is_long_running", [False, True])
def test_heavy_job_pauses_while_a_keystroke_waits_for_a_worker_thread(is_long_running):
    simulation, future = Simulation(), Future()
    simulation.add_job("heavy", lambda: simulation.run_passes(20, 700), is_long_running)
    for _ in range(3):
        simulation.batch.step()
    simulation.add_job("blocked", lambda: (items for items in [[future]]))
    simulation.pass_sizes.clear()
    for _ in range(10):
        simulation.batch.step()
    simulation.add_job("cheap", lambda: simulation.run_passes(10, 1))
    simulation.run_until_finished("cheap")
    assert simulation.pass_sizes == [1] * 10


def test_blocked_job_never_pauses_a_slow_keystroke_that_started_later():
    simulation, future = Simulation(), Future()
    simulation.add_job("blocked", lambda: (items for items in [[future]]))
    simulation.batch.step()
    simulation.add_job("keystroke", lambda: simulation.run_passes(35, 1))
    for _ in range(36):
        simulation.batch.step()
    assert "keystroke" in simulation.outcomes


def test_canceled_job_computes_none_of_its_pending_items():
    simulation, errors = Simulation(), [None, TimeoutError()]
    simulation.add_job(
        "wide", lambda: simulation.run_passes(1, 700), get_cancel_error=iter(errors).__next__
    )
    simulation.run_until_finished("wide")
    assert simulation.outcomes == {"wide": errors[1]} and simulation.pass_sizes == [8]


def test_full_cache_restarts_the_newest_long_job_and_admits_keystrokes():
    start_counts = dict.fromkeys(["older", "newer", "keystroke"], 0)

    def run_job(name, pass_count):
        start_counts[name] += 1
        yield from simulation.run_passes(pass_count, 1)

    def raise_once(_):
        del simulation.execute
        raise KvCacheFull

    simulation = Simulation()
    for name in ("older", "newer"):
        simulation.add_job(name, lambda name=name: run_job(name, 50), is_long_running=True)
    simulation.batch.step()
    simulation.add_job("keystroke", lambda: run_job("keystroke", 3))
    simulation.execute = raise_once
    while simulation.batch:
        simulation.batch.step()
        assert simulation.batch.has_capacity
    assert list(simulation.outcomes) == ["keystroke", "older", "newer"]
    assert start_counts == {"older": 1, "newer": 2, "keystroke": 1}


@pytest.mark.parametrize("keystroke_rows", [2, 5], ids=["one keystroke fits", "none fits"])
def test_preempted_long_job_finishes_while_keystrokes_keep_arriving(keystroke_rows):
    pinned_rows, keystroke_count = {}, 0

    def run_job(name, pass_count, row_count):
        try:
            for index in range(pass_count):
                pinned_rows[name] = row_count * (index + 1) / pass_count
                yield [Item(simulation)]
        finally:
            del pinned_rows[name]

    def execute(items):
        if sum(pinned_rows.values()) > 12:
            raise KvCacheFull
        Simulation.execute(simulation, items)

    simulation = Simulation()
    simulation.execute = execute
    simulation.add_job("long", lambda: run_job("long", 20, 10), is_long_running=True)
    while "long" not in simulation.outcomes:
        assert keystroke_count < 2000
        if simulation.batch.has_capacity and len(simulation.batch) < 4:
            keystroke_count += 1
            job = partial(run_job, keystroke_count, 3, keystroke_rows)
            simulation.add_job(keystroke_count, job)
        simulation.batch.step()
    while simulation.batch:
        simulation.batch.step()
    assert list(simulation.outcomes.values()) == [None] * (keystroke_count + 1)


def test_preempted_long_job_can_be_canceled():
    def raise_once(_):
        del simulation.execute
        raise KvCacheFull

    simulation, errors = Simulation(), {}
    for name in ("older", "newer"):
        job = partial(simulation.run_passes, 50, 1)
        simulation.add_job(name, job, True, get_cancel_error=partial(errors.get, name))
    simulation.execute = raise_once
    simulation.batch.step()
    errors["newer"] = TimeoutError()
    simulation.batch.step()
    assert simulation.outcomes == errors


def test_gathered_coroutines_share_passes_across_preemption_points():
    def run_job(preemption_count):
        yield from [[]] * preemption_count
        yield [Item(simulation)]
        yield []
        return preemption_count

    simulation = Simulation()
    assert run_coroutine(gather_coroutines([run_job(2), run_job(0)])) == [2, 0]
    assert simulation.pass_sizes == [2]
