"""Heavy requests beside light ones. The tests compare orders and counts, never durations."""

import asyncio
import os
import sys
import threading
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest

from helpers.processes import scrape_metrics, start_server, wait_until
from wlac.decoding.continuous_batching import BatchJob, ContinuousBatch
from wlac.decoding.coroutines import await_nodes, compute_nodes, gather_coroutines, run_coroutine
from wlac.decoding.query import Query
from wlac.decoding.text_thread import TextThread, is_on_text_thread
from wlac.server import file_workers
from wlac.server.file_workers import run_in_subprocess
from wlac.text.caret import Caret

REPORTS = " ".join(f"The committee approved report {n} on regional transport." for n in range(50))
LONG_SENTENCE = REPORTS.replace(". The", ", and the")[:190]
LONG_QUERY = Query(LONG_SENTENCE, Caret.from_context("Der Ausschuss b"))
SHORT_QUERY = Query("Open the door.", Caret.from_context("Öffnen Sie die T"))


@pytest.fixture(scope="module")
def server(bundle):
    with start_server(bundle.directory, "--no-idle-work", "--deadline-ms", 30_000) as client:
        yield client


def count_steps(server):
    return scrape_metrics(server)["wlac_batch_size_count",]


def test_keystrokes_are_answered_during_alignment_of_many_lines(server):
    with ThreadPoolExecutor() as pool:
        initial_step_count = count_steps(server)
        body = {"source": "a\n" * 1500, "target": "b\n" * 1500}
        alignment = pool.submit(server.post, "/align", json=body)
        wait_until(lambda: count_steps(server) > initial_step_count)
        for index in range(3):
            body = {"source": f"Open door {index}.", "left": "Öffnen Sie T"}
            assert server.post("/complete", json=body).status_code == 200
        assert not alignment.done()
        assert alignment.result().status_code == 200


def test_short_continuation_finishes_before_two_heavy_ones(server):
    keep = [f"Bericht {index}" for index in range(40, 50)]
    with ThreadPoolExecutor() as pool:
        initial_step_count = count_steps(server)
        body = {"source": REPORTS, "keep": keep, "client": "heavy", "seq": 1}
        heavy_calls = [pool.submit(server.post, "/continue", json=body) for _ in range(2)]
        wait_until(lambda: count_steps(server) > initial_step_count + 20)
        response = server.post("/continue", json={"source": "Open the door.", "client": "light"})
        server.post("/complete", json={"source": "a", "client": "heavy", "seq": 2})
    assert "Tür" in response.json()["text"]
    assert [call.result().status_code for call in heavy_calls] == [409, 409]


@pytest.fixture
def encoder_gate(fp32_model, monkeypatch):
    """Long sources are encoded on a worker thread, which waits for this event."""
    tree_cache, gate = fp32_model.completer.tree_cache, threading.Event()
    tree_cache.clear()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(gate.wait, 60)
        submit_run = partial(pool.submit, lambda *inputs: tree_cache._backbone.encode(*inputs))
        monkeypatch.setattr(tree_cache.encoder, "_submit_run", submit_run)
        monkeypatch.setattr(tree_cache.encoder._cost, "record_run", lambda *_: None)
        monkeypatch.setattr(tree_cache.encoder._cost, "max_token_count", 24)
        yield gate
        gate.set()


def run_until_blocked(batch):
    while batch and not batch.is_blocked:
        batch.step()


def test_keystroke_does_not_wait_for_encoder_of_long_source(fp32_model, encoder_gate):
    completer, results, encoded = fp32_model.completer, {}, threading.Event()
    batch = ContinuousBatch(encoded.set)
    for query in (LONG_QUERY, SHORT_QUERY):
        job = partial(completer.generate_completion, query)
        batch.add(BatchJob(job, partial(results.__setitem__, query)))
    run_until_blocked(batch)
    assert list(results) == [SHORT_QUERY]
    encoder_gate.set()
    assert encoded.wait(60)
    run_until_blocked(batch)

    completer.clear_cache()
    completer.tree_cache.encoder._submit_run = None
    expected, actual = completer.complete(LONG_QUERY).suggestions, results[LONG_QUERY].suggestions
    assert [word.text for word in actual] == [word.text for word in expected] != []


def test_failed_encoder_run_is_repeated(fp32_model, encoder_gate, monkeypatch):
    completer = fp32_model.completer
    encoder_gate.set()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(completer.tree_cache._backbone, "encode", lambda *_: 1 / 0)
        completer.complete(LONG_QUERY)
    assert completer.complete(LONG_QUERY).suggestions[0].text.startswith("b")


def test_evicting_a_tree_cancels_its_queued_encoder_run(fp32_model, encoder_gate):
    completer = fp32_model.completer
    job = completer.generate_completion(LONG_QUERY)
    run = next(job)[0]
    job.close()
    completer.clear_cache()
    assert run.cancelled() and completer.tree_cache.used_row_count == 0


def test_evicting_a_tree_frees_its_rows_after_its_running_encoder(fp32_model, monkeypatch):
    tree_cache, run = fp32_model.completer.tree_cache, Future()
    run.set_running_or_notify_cancel()
    tree_cache.clear()
    monkeypatch.setattr(tree_cache.encoder, "encode", lambda *_: run)
    job = fp32_model.completer.generate_completion(LONG_QUERY)
    next(job)
    job.close()
    tree_cache.clear()
    assert tree_cache.used_row_count > 24
    run.set_result(None)
    assert tree_cache.used_row_count == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a priority per thread")
def test_only_subprocesses_have_idle_priority(toy_directory):
    def count_threads_by_policy():
        paths = Path(f"/proc/{client.process.pid}/task").iterdir()
        return Counter(os.sched_getscheduler(int(path.name)) for path in paths)

    with start_server(toy_directory / "bundle", "--threads", 3) as client:
        assert client.post("/complete", json={"source": "cat runs. " * 500}).status_code == 200
        segment = {"source": "cat " * 1000, "target": "b"}
        assert client.put("/projects/priority/segments/1", json=segment).status_code == 200
        assert client.post("/check", json=segment).status_code == 200
        assert count_threads_by_policy()[os.SCHED_IDLE] == 0
    assert asyncio.run(run_in_subprocess(partial(os.sched_getscheduler, 0))) == os.SCHED_IDLE


def test_small_file_job_does_not_have_idle_priority(monkeypatch):
    priorities = []
    for name in ("set_idle_priority", "set_low_priority"):
        monkeypatch.setattr(file_workers, name, lambda _, name=name: priorities.append(name))
    monkeypatch.setattr(file_workers, "MAX_INTERACTIVE_BYTES", 2)
    for content in (b"ab", b"abc"):
        asyncio.run(file_workers.FileWorkerPool().run(bool, "text", BytesIO(content), 10))
    assert priorities == ["set_low_priority", "set_idle_priority"]


def test_suspended_job_pins_only_its_own_tree(fp32_model):
    def decode_path():
        path = tree_cache.get_or_create_tree("A suspended job.").root.build_path([5, 6])
        yield from await_nodes(path[:2])
        yield from await_nodes(path)
        return path[-1].hidden_state

    tree_cache = fp32_model.completer.tree_cache
    expected_state = tree_cache.run_pinned_job(decode_path())
    tree_cache.clear()
    job = tree_cache.pin_visited_nodes(decode_path())
    compute_nodes(next(job))
    pinned_row_count = tree_cache.used_row_count
    fp32_model.completer.complete(SHORT_QUERY)
    tree_cache.clear()
    assert tree_cache.used_row_count == pinned_row_count
    np.testing.assert_allclose(run_coroutine(job), expected_state, atol=1e-5)


def test_text_thread_runs_only_the_code_outside_pins(fp32_model):
    def record_thread(label):
        threads.append((label, is_on_text_thread()))
        yield from ()

    def decode_path(token_count):
        path = tree_cache.get_or_create_tree("A job.").root.build_path(range(5, 5 + token_count))
        for node in path:
            yield from await_nodes([node])
            yield from record_thread("pinned")

    def run_part(token_count):
        yield from record_thread("unpinned")
        yield from tree_cache.pin_visited_nodes(decode_path(token_count))
        yield from record_thread("unpinned")
        return token_count

    threads, tree_cache = [], fp32_model.completer.tree_cache
    job = gather_coroutines([run_part(1), run_part(4)])
    assert run_coroutine(TextThread().run_job(job)) == [1, 4]
    assert threads[0] == threads[-1] == ("unpinned", True)
    assert threads.count(("pinned", False)) == 7 and ("pinned", True) not in threads


def test_large_requests_give_the_same_results_on_the_text_thread(server, int8_model):
    source, left = " ".join([REPORTS] * 2), "Der Ausschuss b"
    body = {"source": source, "left": left, "spans": True}
    actual = server.post("/complete", json=body).json()["suggestions"][0]
    query = replace(int8_model.engine.build_query(source, left), spans=True)
    expected = int8_model.engine.complete(query).suggestions[0]
    assert (actual["text"], actual["source_span"]) == (expected.text, list(expected.source_span))
    response = server.post("/continue", json={"source": "<b>" * 900})
    assert response.json()["error"]["message"].startswith("source: over")
