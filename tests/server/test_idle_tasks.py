"""The selection of idle tasks, and the prediction of the queries that they precompute."""

import gc
import weakref

import pytest

from wlac.completion.request import BaseCompletionRequest
from wlac.completion.typing_habits import TypingHabits
from wlac.decoding.continuous_batching import MIN_ITEMS_PER_STEP
from wlac.decoding.coroutines import KvCacheFull, run_coroutine
from wlac.decoding.query import Query
from wlac.phrases.pipeline import generate_response
from wlac.phrases.query_prediction import predict_queries
from wlac.server.scheduling import prefetching
from wlac.server.scheduling.idle_tasks import IdleTask, IdleTaskRunner
from wlac.server.scheduling.response_cache import ResponseCache
from wlac.text.caret import Caret


class RecordingExecutor:
    def __init__(self):
        self.passes = []

    def execute(self, items):
        self.passes.append([item.name for item in items])

    def create_task(self, name, probability, key=None, pass_sizes=(1,), follow_ups=(), **fields):
        def run_task():
            for size in pass_sizes:
                yield [NamedItem(name, self) for _ in range(size)]
            return follow_ups

        return IdleTask(key or name, run_task, probability, **fields)

    def list_task_names(self):
        return "".join(name for names in self.passes for name in names)


class NamedItem:
    def __init__(self, name, executor):
        self.name, self.executor = name, executor


@pytest.fixture
def executor():
    return RecordingExecutor()


@pytest.fixture
def runner():
    return IdleTaskRunner(lambda: None)


def run_tasks(runner, *tasks, min_probability=0.0):
    for task in tasks:
        runner.add(task)
    while runner.step(min_probability):
        pass


def test_tasks_of_all_clients_run_by_priority_and_wait_for_their_probability(runner, executor):
    follow_ups = [executor.create_task("b", 0.5, "one"), executor.create_task("e", 0.05, "one")]
    tasks = [
        executor.create_task("d", 0.9, urgency=0.01),
        executor.create_task("c", 0.3),
        executor.create_task("a", 0.6, "one", follow_ups=follow_ups),
    ]
    run_tasks(runner, *tasks, min_probability=0.1)
    assert executor.list_task_names() == "abcd" and runner
    run_tasks(runner)
    assert executor.list_task_names() == "abcde" and not runner


def test_new_task_replaces_the_running_one_of_its_key_and_its_follow_ups(runner, executor):
    follow_ups = [executor.create_task(name, 0.5, "one", (1, 1)) for name in "bc"]
    runner.add(executor.create_task("a", 0.6, "one", follow_ups=follow_ups))
    while "b" not in executor.list_task_names():
        runner.step()
    run_tasks(runner, executor.create_task("d", 0.1, "one"))
    assert executor.list_task_names() == "abd" and not runner


def test_outranked_task_restarts_later(runner, executor):
    runner.add(executor.create_task("a", 0.1, pass_sizes=(1, 1)))
    while not executor.passes:
        runner.step()
    run_tasks(runner, executor.create_task("b", 0.9))
    assert executor.list_task_names() == "abaa"


def test_similar_tasks_share_passes_of_bounded_size(runner, executor, monkeypatch):
    monkeypatch.setattr(runner._batch, "_clock", lambda: 0.0)  # no time slice ends
    tasks = [
        executor.create_task(name, probability, pass_sizes=(3,), shares_passes=True)
        for name, probability in (("a", 0.5), ("b", 0.4), ("c", 0.02))
    ]
    run_tasks(runner, *tasks)
    assert executor.passes[0] == ["a", "a", "a", "b"] and MIN_ITEMS_PER_STEP == 4
    assert executor.passes[-1] == ["c", "c", "c"]


def test_erased_namespace_loses_its_running_task(runner, executor):
    runner.add(executor.create_task("a", 0.9, pass_sizes=(1, 1), cache_namespace="erased"))
    runner.add(executor.create_task("b", 0.1))
    while not executor.passes:
        runner.step()
    runner.remove_namespace("erased")
    run_tasks(runner)
    assert executor.list_task_names() == "ab"


def test_erased_namespace_loses_tasks_that_wait_for_cache_rows(runner, executor):
    def fail_pass(_):
        raise KvCacheFull

    executor.execute = fail_pass
    for name in "ab":
        runner.add(executor.create_task(name, 0.5, cache_namespace="erased", shares_passes=True))
    runner.step()
    reference = weakref.ref(runner._tasks_by_key["b"][0].create_coroutine)
    runner.remove_namespace("erased")
    gc.collect()
    assert reference() is None


def observe_keystrokes(*keystrokes):
    """Each keystroke is `left`, the shown word and, optionally, the rejected words."""
    habits = TypingHabits(rejection_probability=0.5, accept_probability=0.5)
    for left, shown_word, *rejected in keystrokes:
        query = Query("s", Caret.from_context(left), sent_rejected=tuple(rejected))
        habits = habits.observe_query(query, shown_word)
    return habits


@pytest.mark.parametrize(
    ("keystrokes", "expected_probability"),
    [
        ([("", "Das"), ("Das ", "Haus")], 0.55),
        ([("", "Das"), ("D", "Das"), ("Da", "Das"), ("Das", "Das"), ("Das ", "")], 0.5 * 0.9**3),
        ([("", "Ein"), ("D", "Die"), ("Da", "Dann"), ("Das ", "")], 0.5),
        ([("Das H", "Haus"), ("Das ", "Haus")], 0.5),
    ],
)
def test_accept_probability_follows_the_use_of_right_suggestions(keystrokes, expected_probability):
    assert observe_keystrokes(*keystrokes).accept_probability == pytest.approx(expected_probability)


def test_habits_discount_passed_words_and_learn_whether_they_are_reported():
    habits = observe_keystrokes(("", "Das"), ("D", "Das"), ("Da", "Dann"))
    assert (habits.get_likelihood("Das"), habits.get_likelihood("Dann")) == (0.25, 1)
    assert habits.rejection_probability == 0.5 * 0.75**2
    assert observe_keystrokes(("", "Das"), ("D", "Die", "Das")).rejection_probability == 0.625


@pytest.mark.parametrize(
    ("fields", "accept_probability", "expected_left"),
    [
        ({"left": "Öffnen Sie die Ein"}, 0.97, "Öffnen Sie die Einstellungen "),
        ({"left": "Öffnen Sie die Ein"}, 0.1, "Öffnen Sie die Eins"),
        ({"left": "Öffnen Sie die Ein", "phrase": True}, 0.1, "Öffnen Sie die Eins"),
        ({"source": "I know that he is here.", "left": "Ich we"}, 0.97, "Ich weiß, "),
    ],
)
def test_most_probable_query(int8_model, fields, accept_probability, expected_left):
    engine = int8_model.engine
    fields = {"source": "Open the settings of the browser."} | fields
    query = BaseCompletionRequest(**fields).build_query(engine)
    result = run_coroutine(generate_response(engine, query))
    habits = TypingHabits(rejection_probability=0, accept_probability=accept_probability)
    predictions = run_coroutine(predict_queries(engine, query, result, habits))
    expected_request = BaseCompletionRequest(**fields | {"left": expected_left})
    assert predictions[0].query == expected_request.build_query(engine)


@pytest.mark.parametrize(("max_node_count", "is_cached"), [(1000, True), (0, False)])
def test_prediction_is_abandoned_beyond_its_node_limit(
    int8_model, runner, monkeypatch, max_node_count, is_cached
):
    monkeypatch.setattr(prefetching, "MAX_NODES_PER_PROBABILITY", max_node_count)
    engine, cache = int8_model.engine, ResponseCache()
    engine.clear_cache()
    query, next_query = (
        engine.build_query("Open the door.", left) for left in ("Öffnen S", "Öffnen Sie ")
    )
    result = engine.complete(query)
    run_tasks(runner, prefetching.Prefetcher(cache).create_keystroke_task(engine, query, result, 1))
    assert (cache.get(engine, next_query) is not None) == is_cached and not runner
