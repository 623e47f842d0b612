"""Results are invariant to batching, a full KV cache, and the CUDA code path (run on a CPU)."""

from functools import partial

import pytest

from helpers.completion_requests import SEGMENTS, generate_queries
from wlac.completion.model_loader import load_model
from wlac.decoding.continuous_batching import BatchJob, ContinuousBatch, run_batched_jobs
from wlac.decoding.query import Query
from wlac.runtime import onnx_networks
from wlac.runtime.bundle import Precision
from wlac.runtime.cuda_graphs import CudaGraphRunner
from wlac.runtime.options import Device, RuntimeOptions
from wlac.text.caret import Caret


def assert_results_match(actual_results, expected_results):
    for actual_result, expected_result in zip(actual_results, expected_results, strict=True):
        actual, expected = actual_result.suggestions, expected_result.suggestions
        assert [word.text for word in actual] == [word.text for word in expected]
        confidences = [word.confidence for word in expected]
        assert [word.confidence for word in actual] == pytest.approx(confidences, abs=1e-4)


def record_calls(monkeypatch, owner, name):
    """Wrap the method `name` of `owner`. Return a list that receives each call's arguments."""
    calls = []
    original = getattr(owner, name)

    def record_call(*arguments):
        calls.append(arguments)
        return original(*arguments)

    monkeypatch.setattr(owner, name, record_call)
    return calls


def complete_batched(completer, queries):
    completer.clear_cache()
    jobs = (partial(completer.generate_completion, query) for query in queries)
    return list(run_batched_jobs(jobs))


def test_batching_preserves_results_and_saves_forward_passes(fp32_model, monkeypatch):
    completer, queries = fp32_model.completer, list(generate_queries(24))
    decode_calls = record_calls(monkeypatch, onnx_networks.OnnxBackbone, "decode")
    completer.clear_cache()
    serial_results = [completer.complete(query) for query in queries]
    serial_pass_count = len(decode_calls)
    assert_results_match(complete_batched(completer, queries), serial_results)
    assert len(decode_calls) - serial_pass_count < serial_pass_count / 2
    # A partial source mask means that one forward pass decoded several trees.
    assert any(not decoder_inputs.reads.all() for _, decoder_inputs in decode_calls)


def test_int8_batching_and_caching_change_at_most_one_top_word(int8_model):
    completer, queries = int8_model.completer, list(generate_queries(100))
    uncached_results = []
    for query in queries:
        completer.clear_cache()
        uncached_results.append(completer.complete(query))
    pairs = zip(uncached_results, complete_batched(completer, queries), strict=True)
    top_words = [
        [[word.text for word in result.suggestions[:1]] for result in pair] for pair in pairs
    ]
    assert sum(uncached != batched for uncached, batched in top_words) <= 1


def test_jobs_run_serially_when_kv_cache_is_full(fp32_model, monkeypatch):
    source, target = (f"{side} {side}" for side in SEGMENTS[1])
    caret = Caret.from_context(target[:140], " und", "e")
    queries = [Query(f"{index}. {source}", caret, gap=True, limit=20) for index in range(6)]
    completer, tree_cache = fp32_model.completer, fp32_model.completer.tree_cache
    tree_cache.clear()
    monkeypatch.setattr(tree_cache, "_free_rows", tree_cache._free_rows[:400])
    initial_row_count = tree_cache.used_row_count
    release_calls = record_calls(monkeypatch, ContinuousBatch, "_release_cache_rows")
    results = complete_batched(completer, queries)
    assert release_calls
    assert_results_match(results[::5], map(completer.complete, queries[::5]))
    completer.clear_cache()
    assert tree_cache.used_row_count == initial_row_count


def test_fast_job_is_not_blocked_by_slow_or_failing_job(int8_model):
    def raise_after_one_step():
        yield []
        raise KeyError

    completer = int8_model.completer
    batch = ContinuousBatch()
    finished = []

    def add_job(query, label):
        create_coroutine = partial(completer.generate_completion, query)
        batch.add(BatchJob(create_coroutine, lambda _: finished.append(label)))

    completer.clear_cache()
    slow_query = Query(SEGMENTS[1][0], Caret.from_context("", "", "x"), gap=True)
    add_job(slow_query, "slow")
    batch.step()
    fast_query = Query(SEGMENTS[0][0], Caret.from_context("Öffnen Sie d"))
    add_job(fast_query, "quick")
    batch.add(BatchJob(raise_after_one_step, lambda error: finished.append(type(error))))
    while batch:
        batch.step()
    assert finished == [KeyError, "quick", "slow"]


def test_device_buffer_path_matches_host_path(bundle, fp32_model, monkeypatch):
    options = RuntimeOptions(Device.CPU, Precision.FP32, use_device_buffers=True)
    padded_completer = load_model(bundle, options).completer
    long_target = " ".join(target for _, target in SEGMENTS * 2)
    queries = [*generate_queries(12), Query("Open it.", Caret.from_context("設"))]
    long_caret = Caret.from_context(long_target[:199])
    queries += [Query(f"Clause {index}.", long_caret) for index in range(3)]
    expected = [fp32_model.completer.complete(query) for query in queries]
    run_calls = record_calls(monkeypatch, CudaGraphRunner, "run")
    replay_calls = record_calls(monkeypatch, CudaGraphRunner, "_replay_graph")

    assert_results_match(map(padded_completer.complete, queries), expected)
    assert_results_match(complete_batched(padded_completer, queries), expected)

    bucket_sizes = {captured.sizes.get("new") for _, captured in replay_calls}
    assert bucket_sizes == {None, 8, 16, 32, 64, 128}
    assert len(run_calls) > len(replay_calls)  # some forward passes exceeded the largest bucket


def test_fp16_device_buffer_path_matches_fp32_top_words(bundle, fp32_model):
    options = RuntimeOptions(Device.CPU, Precision.FP16, use_device_buffers=True)
    padded_completer = load_model(bundle, options).completer
    queries = list(generate_queries(4))
    expected = [fp32_model.completer.complete(query).suggestions[0] for query in queries]
    actual = [result.suggestions[0] for result in complete_batched(padded_completer, queries)]
    assert [word.text for word in actual] == [word.text for word in expected]
    confidences = [word.confidence for word in expected]
    assert [word.confidence for word in actual] == pytest.approx(confidences, abs=0.01)


def test_overflow_fails_one_forward_pass_and_not_later_ones(fp32_model):
    completer, query = (
        fp32_model.completer,
        Query(SEGMENTS[0][0], Caret.from_context("Öffnen Sie d")),
    )
    completer.clear_cache()
    expected = completer.complete(query)
    completer.clear_cache()
    completer.tree_cache._backbone._kv_cache.owner.numpy()[0] = float("nan")  # in the padding row
    with pytest.raises(FloatingPointError, match="not finite"):
        completer.complete(query)
    assert_results_match([completer.complete(query)], [expected])
