"""The cache of the matches' decoder states, and the idle work that fills it."""

from contextlib import closing
from dataclasses import replace

import pytest

from helpers.processes import start_server, wait_until
from wlac.completion.preferences import Preferences
from wlac.completion.state_precomputation import precompute_match_states
from wlac.continuation.pipeline import ContinuationTask, generate_continuation
from wlac.corpus.parallel import Segment
from wlac.decoding.coroutines import compute_nodes, run_coroutine
from wlac.server.cache_eviction import evict_from_models

MATCHES = (
    Segment("Clean the filter cartridge with water.", "Spülen Sie die Siebkartusche mit Wasser."),
    Segment("The supplier ships within two days.", "Der Zulieferer versendet binnen zwei Tagen."),
    Segment("Press the red button to stop.", "Betätigen Sie zum Anhalten den roten Taster."),
)
SOURCE = "Clean the filter cartridge with milk."


@pytest.fixture
def engine(fp32_model):
    yield fp32_model.engine.bind_project(None, Preferences(matches=MATCHES))
    evict_from_models([fp32_model], "a")


def build_query(engine, source, left=""):
    return replace(engine.build_query(source, left), cache_namespace="a")


def count_states(engine, cache_namespace="a"):
    return sum(map(bool, engine.memory_steerer.state_cache.get_states(MATCHES, cache_namespace)))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (SOURCE, "Spülen Sie die Siebkartusche mit Milch."),
        ("The supplier ships within five days.", "Der Zulieferer versendet binnen fünf Tagen."),
        ("Press the green button to stop.", "Betätigen Sie zum Anhalten den grünen Taster."),
    ],
)
def test_fuzzy_match_with_states_is_repaired_and_both_searches_agree(engine, source, expected):
    run_coroutine(precompute_match_states(engine, build_query(engine, source)))
    task = ContinuationTask(source, "", cache_namespace="a")
    assert run_coroutine(generate_continuation(engine, task)).text == expected
    words = expected.removesuffix(".").split()
    for index, word in enumerate(words):
        query = build_query(engine, source, " ".join([*words[:index], word[0]]))
        assert engine.complete(query).suggestions[0].text == word


@pytest.mark.parametrize(
    ("source", "match", "expected"),
    [
        (
            "Turn the knob to the left.",
            ("Turn the knob to the right.", "Drehen Sie den Knauf nach rechts."),
            "Drehen Sie den Knauf nach links.",
        ),
        (
            "Ms Weber signed the lease on Friday.",
            (
                "Ms Olsen signed the lease on Monday.",
                "Frau Olsen hat die Pacht am Montag signiert.",
            ),
            "Frau Weber hat die Pacht am Freitag signiert.",
        ),
    ],
)
def test_first_request_has_the_states_of_a_close_match(engine, source, match, expected):
    matches = (Segment(*match),)
    engine = engine.bind_project(None, Preferences(matches=matches))
    first_word, second_word, *_ = expected.split()
    assert (
        engine.complete(build_query(engine, source, f"{first_word} ")).suggestions[0].text
        == second_word
    )
    state_cache = engine.memory_steerer.state_cache
    assert all(state_cache.get_states(matches, "a"))
    state_cache.evict_namespace("a")
    task = ContinuationTask(source, "", cache_namespace="a")
    assert run_coroutine(generate_continuation(engine, task)).text == expected


def test_interrupted_precomputation_resumes_and_publishes_once(engine):
    initial_version, query = engine.cache_version, build_query(engine, "It ships.")
    engine.complete(query)
    for _ in range(len(MATCHES)):  # each attempt decodes one match
        with closing(precompute_match_states(engine, query)) as job:
            compute_nodes(next(filter(None, job)))
        assert (count_states(engine), engine.cache_version) == (0, initial_version)
    with closing(precompute_match_states(engine, query)) as job:
        next(filter(None, job))  # the new tree's first pass
    assert count_states(engine) == len(MATCHES)
    assert (version := engine.cache_version) != initial_version
    run_coroutine(precompute_match_states(engine, query))
    assert engine.cache_version == version


def test_states_belong_to_one_namespace_and_are_evicted_with_it(engine, fp32_model):
    engine.clear_cache()
    state_cache = engine.memory_steerer.state_cache
    run_coroutine(state_cache.compute_missing_states(MATCHES, "a", ""))
    assert fp32_model.completer.tree_cache.used_row_count == 0
    assert (count_states(engine), count_states(engine, "b")) == (len(MATCHES), 0)
    evict_from_models([fp32_model], "a")
    assert count_states(engine) == 0


def test_idle_server_computes_states_and_discards_older_answers(bundle, int8_model):
    engine = int8_model.engine.bind_project(None, Preferences(matches=MATCHES))
    query = build_query(engine, source := "The red filter ships in milk.", "D")
    without_states = engine.complete(query).suggestions[0].confidence
    run_coroutine(precompute_match_states(engine, query))
    with_states = engine.complete(query).suggestions[0].confidence
    evict_from_models([int8_model], "a")
    tolerance = abs(with_states - without_states) / 3
    assert tolerance > 0.002
    body = {"source": source, "left": "D", "matches": [match._asdict() for match in MATCHES]}
    with start_server(bundle.directory) as client:

        def get_confidence():
            return client.post("/complete", json=body).json()["suggestions"][0]["confidence"]

        assert get_confidence() == pytest.approx(without_states, abs=tolerance)
        wait_until(lambda: get_confidence() == pytest.approx(with_states, abs=tolerance))
