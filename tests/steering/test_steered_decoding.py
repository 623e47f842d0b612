"""The steering of prefix tree nodes, in process."""

from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from wlac.completion.preferences import Preferences
from wlac.corpus.parallel import Segment
from wlac.decoding import tree_cache as tree_cache_module
from wlac.decoding.coroutines import await_nodes, run_coroutine
from wlac.models.guided.memory_head import MemoryHead
from wlac.models.guided.memory_head_training import build_memory_examples, fit_memory_head
from wlac.models.guided.memory_scenarios import MemoryScenario, TrainingCorpus, sample_scenarios
from wlac.steering.match_states import compute_match_states
from wlac.steering.state_features import SIMILARITY_SCALE, STATE_NODE_FEATURE_COUNT

SOURCE = "Clean the filter cartridge with soap."
MATCH = Segment(
    "Clean the filter cartridge with water.", "Spülen Sie die Siebkartusche mit Wasser."
)


@dataclass(frozen=True)
class TokenBan:
    token_ids: tuple[int, ...]

    def get_token_ids(self):
        return ()

    get_words = get_token_ids

    def adjust_probabilities(self, nodes, probabilities):
        probabilities[:, list(map(nodes[0].output_vocabulary.get_column, self.token_ids))] = 0
        probabilities /= probabilities.sum(axis=1, keepdims=True)


def decode_last_node(tree_cache, steerings):
    def decode_path():
        root = tree_cache.get_or_create_tree(SOURCE, steerings=steerings).root
        path = root.build_path(root.tokenizer.encode("Reinigen Sie die Filter"))
        yield from await_nodes(path)
        return path[-1]

    return tree_cache.run_pinned_job(decode_path())


def test_steering_recomputes_the_summaries_as_the_decoder_does(fp32_model):
    tree_cache = fp32_model.completer.tree_cache
    expected = decode_last_node(tree_cache, ())
    actual = decode_last_node(tree_cache, (TokenBan(()),))
    assert actual is not expected
    assert actual.top_columns == expected.top_columns
    for name in ("top_probabilities", "word_end_probability", "separator_probability"):
        assert getattr(actual, name) == pytest.approx(getattr(expected, name), rel=1e-3)

    top_token_id = expected.output_vocabulary.get_token_id(expected.top_columns[0])
    banned = decode_last_node(tree_cache, (TokenBan((top_token_id,)),))
    assert expected.top_columns[0] not in banned.top_columns


def test_answer_does_not_depend_on_cached_nodes(fp32_model):
    engine = fp32_model.engine.bind_project(None, Preferences(matches=(MATCH,)))
    left = "Spülen Sie die Siebkartusche mit S"
    engine.clear_cache()
    cold = engine.complete(engine.build_query(SOURCE, left)).suggestions
    engine.clear_cache()
    for end in range(0, len(left), 3):
        for each in (engine, fp32_model.engine):
            each.complete(each.build_query(SOURCE, left[:end]))
    warm = engine.complete(engine.build_query(SOURCE, left)).suggestions
    assert [word.text for word in warm] == [word.text for word in cold]
    assert warm[0].confidence == pytest.approx(cold[0].confidence, abs=1e-3)


def test_typed_casing_wins_if_the_memory_has_both(fp32_model):
    matches = (
        Segment("error: invalid file name", "Fehler: Ungültiger Dateiname"),
        Segment("error: invalid file mode", "Fehler: Ungültiger Dateimodus"),
        Segment("error: invalid file format", "Fehler: ungültiger Dateiinhalt"),
    )
    engine = fp32_model.engine.bind_project(None, Preferences(matches=matches))
    for typed_prefix, expected in (("", "Ungültiger"), ("un", "ungültiger"), ("Un", "Ungültiger")):
        query = engine.build_query("error: invalid file type", f"Fehler: {typed_prefix}")
        assert engine.complete(query).suggestions[0].text == expected


TEXTS = st.text(st.sampled_from("ab Zß1.,-\nİ_中😀"), max_size=30)


def decode_match(model, match):
    return run_coroutine(compute_match_states(model.completer.tree_cache, match))


def build_example(model, segment, matches, decoded_matches=(), distant_matches=()):
    scenario = MemoryScenario("job", matches, decoded_matches, distant_matches)
    tree_cache = model.completer.tree_cache
    return build_memory_examples(tree_cache, segment, [scenario], partial(decode_match, model))[0]


@settings(max_examples=20)
@given(
    TEXTS,
    st.dictionaries(st.builds(Segment, TEXTS, TEXTS), st.booleans(), min_size=1, max_size=3),
    TEXTS,
)
def test_head_inputs_are_finite_for_any_text(fp32_model, source, has_states, target):
    decoded_matches = [match for match in has_states if has_states[match]]
    example = build_example(
        fp32_model,
        Segment(source, f"a{target}"),
        tuple(has_states),
        decoded_matches,
        decoded_matches[1:],
    )
    assert all(np.isfinite(array).all() for array in example.inputs)
    log_probabilities = fp32_model.engine.memory_steerer.head(example.inputs)
    assert np.exp(log_probabilities).sum(1) == pytest.approx(1, 1e-3)


def test_nearest_state_in_an_identical_match_is_at_the_same_position(fp32_model):
    example = build_example(fp32_model, MATCH, (MATCH,), [MATCH])
    node_count = len(example.labels)
    similarities = example.inputs.node_features[:, -STATE_NODE_FEATURE_COUNT, -node_count:]
    assert similarities.argmax(axis=1).tolist() == list(range(node_count))
    assert similarities.diagonal() == pytest.approx(SIMILARITY_SCALE, rel=1e-2)


def test_distant_match_predicts_a_residual_for_its_token(fp32_model):
    other_match = Segment("Open the door.", "Öffnen Sie die Tür.")
    segment = Segment(SOURCE, "Spülen Sie die Siebkartusche mit Seife.")
    example = build_example(fp32_model, segment, (other_match,), distant_matches=(MATCH,))
    tokenizer = fp32_model.completer.tree_cache.vocabulary.target_tokenizer
    index = len(tokenizer.encode("Spülen Sie die"))
    residuals = example.inputs.token_features[index, 0]
    assert residuals.argmax() == example.labels[index]
    assert residuals.argmin() == example.inputs.probabilities[index].argmax()


def test_training_raises_the_probability_of_a_match_target(fp32_model):
    example = build_example(fp32_model, MATCH, (MATCH,))
    torch.manual_seed(0)
    head = MemoryHead()

    def compute_loss():
        outputs = head(*(torch.from_numpy(array) for array in example.inputs))
        return -outputs[range(len(example.labels)), example.labels].sum().item()

    initial_loss = compute_loss()
    fit_memory_head(head, [example] * 30)
    assert compute_loss() < initial_loss / 2


def test_trees_are_evicted_to_bound_their_steerings(fp32_model, monkeypatch):
    monkeypatch.setattr(tree_cache_module, "MAX_STEERING_BYTES", 1)
    engine = fp32_model.engine.bind_project(None, Preferences(matches=(MATCH,)))
    tree_cache = fp32_model.completer.tree_cache
    tree_cache.clear()
    row_counts = []
    for source in (SOURCE, "Clean the filter.", SOURCE):
        engine.complete(engine.build_query(source, "Spülen "))
        row_counts.append(tree_cache.used_row_count)
    assert row_counts[2] == row_counts[0]


def test_scenarios_exclude_the_segment_unless_it_is_repeated():
    job = [
        Segment(f"Close {noun} {index}.", f"Schließe {noun} {index}.")
        for index, noun in enumerate(["valve", "door"] * 40)
    ]

    def build_memory(matches, distant_matches):
        return SimpleNamespace(
            find_fuzzy_matches=lambda _: matches, find_distant_matches=lambda _: distant_matches
        )

    corpus = TrainingCorpus(job, build_memory(job[:8], job[8:]), build_memory(job, ()))
    samples = sample_scenarios([corpus], lambda _: [((0, 5), (0, 8)), ((6, 10), (9, 13))])
    names = set()
    for segment, scenarios in samples:
        for name, matches, decoded_matches, distant_matches in scenarios:
            names.add(name)
            assert matches
            assert set(decoded_matches) <= set(matches)
            assert segment not in distant_matches
            assert (segment in matches) == (name == "repeated") or name == "synthetic"
    assert {"corpus", "job", "few", "synthetic"} <= names
