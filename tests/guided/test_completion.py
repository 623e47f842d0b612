"""Suggestions of the default model, and invariants that hold for every request."""

import unicodedata
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.completion_requests import SEGMENTS, generate_queries
from wlac.decoding.query import RECALL_TOP_K, Query
from wlac.decoding.tree_cache import MIN_CACHE_ROWS, PRUNE_THRESHOLD_NODES
from wlac.text.caret import Caret
from wlac.text.letter_case import restore_typed_casing
from wlac.text.tokenizer import SPACE_MARKER, UNKNOWN_CHARACTER


def get_suggestion_texts(model, source, left, right="", typed_prefix=None, **options):
    query = Query(source, Caret.from_context(left, right, typed_prefix), **options)
    return [suggestion.text for suggestion in model.completer.complete(query).suggestions]


@pytest.mark.parametrize(
    ("source", "left", "expected"),
    [
        ("Open the settings.", "Öffnen Sie die einst", "Einstellungen"),
        ("Open the settings.", "Öffnen Sie die ", "Einstellungen"),
        ("The oil price shock hit hard.", "Der Ölp", "Ölpreisschock"),
        ("Enter your e-mail address.", "Geben Sie Ihre E-M", "E-Mail-Adresse"),
        ('He said: "We are ready."', "Er sagte: „W", "Wir"),
        ("The limit is 5 mW.", "Der Grenzwert beträgt 5 m", "mW"),
        # Out-of-vocabulary characters: typed, typed in lowercase, and not yet typed.
        ("Open the door.", "Ö", "Öffnen"),
        ("The changes were small.", "Die ä", "Änderungen"),
        ("Austria is changing the law.", "", "Österreich"),
        # Names and numbers.
        ("Ms Ørsted signed the contract.", "Frau ø", "Ørsted"),
        ("She drives a Citroën.", "Sie fährt einen Ci", "Citroën"),
        ("Mr Przybyszewski has arrived.", "Herr P", "Przybyszewski"),
        ("Mr 𠮷田 has arrived.", "Herr 𠮷", "𠮷田"),
        ("The flat has 20 m² of space.", "Die Wohnung hat 20 m", "m²"),
        ("Order part XK-4471B today.", "Bestellen Sie heute Teil X", "XK-4471B"),
        ("The rate rose to 12.7 percent.", "Die Quote stieg auf 1", "12,7"),
    ],
)
def test_top_suggestion_is_expected_word(int8_model, source, left, expected):
    assert get_suggestion_texts(int8_model, source, left)[0] == expected


@pytest.mark.parametrize("left", ["", "Und Krankheit"])
@pytest.mark.parametrize("right", ["", "Menschen."])
def test_gap_completion_supports_all_context_types(int8_model, left, right):
    source = "And disease is the common enemy of these desperate people."
    assert get_suggestion_texts(int8_model, source, left, right, "Fe", gap=True)[0] == "Feind"


def test_prefix_improbable_at_caret_is_searched_in_draft(int8_model):
    source = "The government wants to raise the minimum wage next year."
    left = "Die Regierung will den Mindestlohn im erh"
    assert get_suggestion_texts(int8_model, source, left)[0] == "erhöhen"


@pytest.mark.parametrize(
    ("source", "left", "expected"),
    [
        ("He saw the Tories as odd.", "Er sah die Tories als Exzentrik", "Exzentrik"),
        ("He saw the Tories as odd.", "Er sah die Tories mit Jahrmarktströt", "Jahrmarktströt"),
        ("Choose whether the menu is shown.", "Wählen Sie aus, ob das Publishe", "Publishe"),
        ("Save the history.", "Speichern Sie den Geotargetin", "Geotargetin"),
    ],
)
def test_improbable_word_keeps_typed_casing(int8_model, source, left, expected):
    words = get_suggestion_texts(int8_model, source, left)
    assert words and all(word.startswith(expected) for word in words)


@pytest.mark.parametrize(
    ("typed_prefix", "word", "language", "expected"),
    [
        ("exzentrik", "EXZENTRiker", "de", "Exzentriker"),
        ("baden-wü", "Baden-Württemberg", "de", "Baden-Württemberg"),
        ("Geotar", "GeoTARGETING-URL", "de", "Geotargeting-URL"),
        ("MeinUnt", "MEINUNTERNEHMEN", "de", "MeinUnternehmen"),
        ("n", "NATO", "de", "NATO"),
        ("diy", "DİYARBAKIR", "tr", "Diyarbakır"),
        ("οδο", "ΟΔΟΣ", "el", "Οδος"),
    ],
)
def test_typed_casing_is_restored_by_language(typed_prefix, word, language, expected):
    assert restore_typed_casing(typed_prefix, word, language) == expected


def test_acronym_changes_typed_casing(int8_model):
    source, left = "He founded a limited company.", "Er gründete eine gmb"
    assert get_suggestion_texts(int8_model, source, left)[0] == "GmbH"


def test_right_context_determines_top_suggestion(int8_model):
    source, left = "I see the car.", "Ich sehe d"
    assert get_suggestion_texts(int8_model, source, left, " Wagen.")[0] == "den"
    assert get_suggestion_texts(int8_model, source, left, " Auto.")[0] == "das"


def test_completion_at_end_of_multi_sentence_segment(int8_model):
    source = "The pump is running. " * 40 + "Close the account."
    left = "Die Pumpe läuft. " * 40 + "Schließen Sie das K"
    assert get_suggestion_texts(int8_model, source, left)[0] == "Konto"


def test_completion_at_end_of_long_sentence(int8_model):
    format_source = "We checked the pump in hall {}, ".format
    format_target = "wir haben die Pumpe in Halle {} geprüft, ".format
    source = "".join(map(format_source, range(40))) + "and then we informed the government."
    left = "".join(map(format_target, range(40))) + "und dann haben wir die R"
    assert get_suggestion_texts(int8_model, source, left)[0] == "Regierung"


@pytest.mark.parametrize(("source", "left"), [("Open it.", "設"), (" ", "Ö"), ("Open.", "x" * 500)])
def test_no_match_returns_empty_list(int8_model, source, left):
    assert get_suggestion_texts(int8_model, source, left) == []


def test_nfd_and_nfc_input_rank_identically(fp32_model):
    texts = ("The Zürich office is too small.", "Das Büro in Zü", " ist zu klein.")
    decomposed = [unicodedata.normalize("NFD", text) for text in texts]
    assert (
        get_suggestion_texts(fp32_model, *decomposed)
        == get_suggestion_texts(fp32_model, *texts)
        != []
    )


def test_limit_above_recall_top_k_widens_search(int8_model):
    request = ("It is good.", "Es ist ")
    assert len(get_suggestion_texts(int8_model, *request, limit=RECALL_TOP_K)) <= RECALL_TOP_K
    assert 30 < len(get_suggestion_texts(int8_model, *request, limit=50)) <= 50


@pytest.mark.slow
def test_cold_and_warm_caches_return_same_suggestions(fp32_model):
    completer, queries = fp32_model.completer, list(generate_queries(40))
    warm_results = [completer.complete(query).suggestions for query in queries]
    for query, warm in zip(queries, warm_results, strict=True):
        completer.tree_cache.clear()
        cold = completer.complete(query).suggestions
        assert [word.text for word in cold] == [word.text for word in warm]
        expected_p_b = [word.p_b for word in warm]
        assert [word.p_b for word in cold] == pytest.approx(expected_p_b, rel=1e-3)


def test_repeated_request_runs_no_forward_pass(int8_model):
    for query in generate_queries(10):
        int8_model.completer.complete(query)
        repeated_job = int8_model.completer.generate_completion(query)
        assert (
            int8_model.completer.tree_cache.run_pinned_job(count_forward_passes(repeated_job)) == 0
        )


def count_forward_passes(job):
    """Yield each node batch of `job`, then return the number of batches."""
    pass_count = 0
    for nodes in job:
        pass_count += bool(nodes)  # an empty batch is only a preemption point
        yield nodes
    return pass_count


@pytest.mark.slow
def test_eviction_preserves_results_and_leaks_no_cache_rows(fp32_model):
    tree_cache = fp32_model.completer.tree_cache
    tree_cache.clear()
    expected = get_suggestion_texts(fp32_model, *SEGMENTS[0][:1], "Öffnen Sie d")
    row_counts = [tree_cache.used_row_count]
    source, target = SEGMENTS[1]
    for index in range(60):
        get_suggestion_texts(
            fp32_model, f"{source[:-1]}, says clause {index}.", target[:-5], limit=20
        )
        row_counts.append(tree_cache.used_row_count)
    assert MIN_CACHE_ROWS * 0.8 < max(row_counts) < MIN_CACHE_ROWS
    assert 60 * (row_counts[1] - row_counts[0]) > MIN_CACHE_ROWS  # implies eviction
    assert get_suggestion_texts(fp32_model, *SEGMENTS[0][:1], "Öffnen Sie d") == expected
    tree_cache.clear()
    assert tree_cache.used_row_count == 0


def test_branches_of_completed_words_are_pruned(int8_model):
    source, target = (" ".join(side) for side in zip(*SEGMENTS[1:], strict=True))
    int8_model.completer.tree_cache.clear()
    for caret in range(len(target)):
        get_suggestion_texts(int8_model, source, target[:caret])
    assert int8_model.completer.tree_cache.used_row_count < 2 * PRUNE_THRESHOLD_NODES


@pytest.mark.slow
def test_largest_request_fits_smallest_kv_cache(fp32_model):
    random = Random(0)
    random_words = ["".join(random.choices("XQZkqxz79", k=20)) for _ in range(300)]
    text = " ".join("Q" + word for word in random_words)
    for typed_prefix in ("Q", "Qxq", ""):
        left, right = f"{text} {typed_prefix}", " " + text
        suggestions = get_suggestion_texts(
            fp32_model, text, left, right, limit=50, gap=not typed_prefix
        )
        assert all(word.lower().startswith(typed_prefix.lower()) for word in suggestions)
    assert suggestions


EDGE_CASE_CHARACTERS = "aeinsSDWÖöäßØ𠮷é\u0301İ3,.-’„ <{🙂\n" + SPACE_MARKER + UNKNOWN_CHARACTER


@pytest.mark.slow
def test_every_suggestion_matches_typed_prefix(int8_model):
    suggestion_counts = []

    @settings(max_examples=100)
    @given(
        st.sampled_from([source for source, _ in SEGMENTS])
        | st.text(EDGE_CASE_CHARACTERS, max_size=20),
        st.sampled_from(["", "Die Regierung ", "Frau „"]) | st.text(max_size=10),
        st.text(EDGE_CASE_CHARACTERS, max_size=3),
        st.text(EDGE_CASE_CHARACTERS, max_size=5),
        st.booleans(),
        st.booleans(),
    )
    def check_suggestions(source, left, typed_prefix, right, explicit_prefix, gap):
        if explicit_prefix:
            caret = Caret.from_context(left, right, typed_prefix)
        else:
            caret = Caret.from_context(left + typed_prefix, right)
        ranked = int8_model.completer.complete(Query(source, caret, gap)).suggestions
        forbidden = {" ", SPACE_MARKER, UNKNOWN_CHARACTER} - set(source + caret.typed_prefix)
        for suggestion in ranked:
            assert len(suggestion.text) >= len(caret.typed_prefix)
            for typed_character, character in zip(
                caret.typed_prefix, suggestion.text, strict=False
            ):
                assert typed_character in (character, character.lower())
            assert not set(suggestion.text) & forbidden
        confidences = [suggestion.confidence for suggestion in ranked]
        assert len({suggestion.text for suggestion in ranked}) == len(ranked) <= RECALL_TOP_K
        assert confidences == sorted(confidences, reverse=True)
        assert 0 <= sum(confidences) <= 1.0001
        if caret.typed_prefix:
            suggestion_counts.append(len(ranked))

    check_suggestions()
    assert sum(map(bool, suggestion_counts)) >= 15  # an empty list satisfies every property above
