"""The decoder nodes and forward passes that recall and the drafts save."""

from types import SimpleNamespace

import pytest

from helpers.completion_requests import SEGMENTS
from wlac.decoding.coroutines import compute_nodes
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.query import Query
from wlac.guided import recall
from wlac.guided.beam_search import BeamSearchConfig
from wlac.guided.candidates import CandidateTable
from wlac.guided.ngram_speculation import NgramSpeculator
from wlac.guided.slots import Slot
from wlac.text.caret import Caret


def complete_and_count(completer, query):
    """Return the suggestions, and the node count of each forward pass."""
    job, node_counts = completer.generate_completion(query), []
    try:
        while True:
            if nodes := set(items := next(job)):
                node_counts.append(len(nodes))
                compute_nodes(items)
    except StopIteration as stop:
        return stop.value.suggestions, node_counts


def complete_first_letters(completer, source, target):
    """Return the words suggested after each word's first letter, and the total node count."""
    completer.clear_cache()
    word_lists, node_count = [], 0
    for end in (index + 2 for index, character in enumerate(target) if character == " "):
        query = Query(source, Caret.from_context(target[:end]))
        suggestions, node_counts = complete_and_count(completer, query)
        word_lists.append([suggestion.text for suggestion in suggestions])
        node_count += sum(node_counts)
    return word_lists, node_count


def test_estimates_keep_top_words_and_alternatives_with_fewer_nodes(int8_model, monkeypatch):
    word_lists, node_count = complete_first_letters(int8_model.completer, *SEGMENTS[1])
    config = recall.END_OF_TEXT_BEAM_CONFIG
    full_config = BeamSearchConfig.from_margin(config.top_k, config.beam_width, config.prune_margin)
    monkeypatch.setattr(recall, "END_OF_TEXT_BEAM_CONFIG", full_config)
    expected_lists, full_node_count = complete_first_letters(int8_model.completer, *SEGMENTS[1])
    assert [words[0] for words in word_lists] == [words[0] for words in expected_lists]
    assert sum(map(len, word_lists)) >= 0.75 * sum(map(len, expected_lists))
    assert node_count < 0.8 * full_node_count


def test_frequent_alternatives_are_suggested_without_their_nodes(int8_model):
    completer = int8_model.completer
    completer.clear_cache()
    query = Query("I see the car.", Caret.from_context("Ich sehe d"))
    suggestions, (_, *node_counts) = complete_and_count(completer, query)
    assert {"das", "den"} <= {suggestion.text for suggestion in suggestions}
    assert sum(node_counts) < len(suggestions)


@pytest.mark.parametrize("left", ["", "Die Regierung "])
def test_speculation_saves_draft_passes_and_changes_no_word(int8_model, monkeypatch, left):
    completer, (source, target) = int8_model.completer, SEGMENTS[1]
    query = Query(source, Caret.from_context(left, target.partition("will")[2], "x"), gap=True)
    completer.clear_cache()
    suggestions, node_counts = complete_and_count(completer, query)
    monkeypatch.setattr(NgramSpeculator, "build_speculative_path", lambda _, node: [node])
    completer.clear_cache()
    expected, plain_node_counts = complete_and_count(completer, query)
    assert [word.text for word in suggestions] == [word.text for word in expected] != []
    assert len(node_counts) < len(plain_node_counts) - 3


@pytest.mark.parametrize(("typed_prefix", "max_pass_count"), [("gou", 24), ("Jahrmarktst", 16)])
def test_rare_word_at_end_of_text_decodes_no_full_draft(int8_model, typed_prefix, max_pass_count):
    completer = int8_model.completer
    source = "The committee met on Tuesday, " + "and it then heard one more of the experts, " * 5
    caret = Caret.from_context(f"Der Ausschuss tagte am {typed_prefix}")
    completer.clear_cache()
    suggestions, node_counts = complete_and_count(completer, Query(source, caret))
    assert suggestions and len(node_counts) <= max_pass_count
    query = Query(source, caret, at_caret=True)
    assert suggestions == completer.complete(query).suggestions


@pytest.mark.parametrize(("text", "is_word"), [("नहीं", True), ("haus", True), ("haus-", False)])
def test_undecoded_word_may_end_with_a_vowel_sign(text, is_word):
    vocabulary = SimpleNamespace(unspaced_language=False)
    source = SimpleNamespace(output_vocabulary=vocabulary, words_by_decoded_text={})
    slot = SimpleNamespace(node=SimpleNamespace(tree=SimpleNamespace(source=source)))
    lexicon = Lexicon.from_zipf_frequencies({"नहीं": 6.0, "haus": 6.0}, "")
    _, end_probability = CandidateTable([slot], "", frozenset(), lexicon).estimate_word_end(text)
    assert (end_probability > 0.5) == is_word


@pytest.mark.parametrize(
    ("typed_prefix", "word", "expected"),
    [
        ("Änd", "ǂnderung", True),
        ("ış", "Işık".lower(), True),
        ("ist", "İstanbul".lower(), True),
        ("北京大", "北京", True),
        ("erh", "er", False),
        ("erh", "ersten", False),
        ("北", "", False),
    ],
)
def test_draft_word_matches_prefix_in_any_script(typed_prefix, word, expected):
    assert Slot(None, True, False, word=word).may_start(typed_prefix) == expected
