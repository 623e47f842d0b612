"""Requests in other scripts, on a tiny Marian model that has memorized real messages."""

import string

import pytest
import regex

from helpers.catalogs import read_catalog
from helpers.toy_models import train_marian
from helpers.tree_decoding import create_torch_tree_cache
from wlac.completion.engine import CompletionEngine
from wlac.completion.normalization import TextNormalizer
from wlac.completion.request import PreferenceFields
from wlac.continuation.pipeline import ContinuationTask, generate_continuation
from wlac.decoding.coroutines import run_coroutine
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.query import Query
from wlac.guided.pipeline import GuidedCompleter
from wlac.models.guided.checkpoint import GuidedCheckpoint
from wlac.text.languages import LanguagePair
from wlac.text.letter_case import convert_to_all_caps, lowercase_prefix
from wlac.text.words import WORD

CODES = {"el": "ell", "tr": "tur", "ru": "rus", "ar": "ara", "hi": "hin", "ja": "jpn"}

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Recommended")]


def read_messages(language):
    """Return two short messages of plain words, with the letters that case folding changes."""
    plain_words = regex.compile(r"[\p{L}\p{M}]+(?: [\p{L}\p{M}]+){0,3}")
    messages = [
        (source, target)
        for source, target in read_catalog(language)
        if source.count(" ") == 2
        and source[1:].islower()
        and all(map(plain_words.fullmatch, (source, target)))
        and not regex.search("[A-Za-z]" if language != "tr" else "[qwx]", target)
        and {"tr": "İ", "el": "ς"}.get(language, "") in target
    ]
    assert len(messages) > 1
    return [messages[0], messages[-1]]


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scripts") / "model"
    examples = [(CODES[language], *pair) for language in CODES for pair in read_messages(language)]
    examples.append(("ell", string.ascii_letters, "."))  # the truecaser must know every letter
    train_marian(directory, examples, 90, vocabulary_size=400)
    return directory


@pytest.fixture(params=CODES)
def engine(request, model_directory):
    pair = LanguagePair("en", request.param)
    checkpoint = GuidedCheckpoint.from_default_heads(str(model_directory), pair)
    lexicon = Lexicon.from_zipf_frequencies({}, "")
    model = GuidedCompleter(create_torch_tree_cache(checkpoint), checkpoint.heads, lexicon)
    normalizer = TextNormalizer(checkpoint.backbone.tokenizer)
    return CompletionEngine("toy", model, normalizer, None, pair, lexicon)


def continue_translation(engine, source, left, word_ended=False):
    task = ContinuationTask(source, left, word_ended=word_ended)
    return left + run_coroutine(generate_continuation(engine, task)).text


def test_translation_is_completed_from_every_caret_position(engine):
    language = engine.pair.target
    for source, target in read_messages(language):
        for offset in range(0, len(target), 2):
            assert continue_translation(engine, source, target[:offset]) == target
        if language != "ja":
            first_word = target.split()[0]
            assert continue_translation(engine, source, first_word, word_ended=True) == target
            for word in WORD.finditer(target):
                left = target[: word.start()] + lowercase_prefix(word[0][:2], language)
                result = engine.complete(Query(source, engine.parse_caret(left, source=source)))
                assert result.suggestions[0].text == word[0]


@pytest.mark.parametrize("engine", ["el", "tr", "ru"], indirect=True)
def test_uppercase_source_gets_the_capitals_of_the_language(engine):
    for source, target in read_messages(engine.pair.target):
        source, expected = source.upper(), convert_to_all_caps(target, engine.pair.target)
        assert continue_translation(engine, source, "") == expected
        result = engine.complete(Query(source, engine.parse_caret(expected[:3], source=source)))
        assert result.suggestions[0].text == expected.split()[0]


@pytest.mark.parametrize("engine", ["tr"], indirect=True)
def test_term_at_a_sentence_start_gets_the_capital_of_the_language(engine):
    fields = PreferenceFields.from_fields({"terms": [{"source": "process", "target": "işlem"}]})
    engine = engine.bind_project(None, fields.build_preferences("tr"))
    result = engine.complete(Query("process", engine.parse_caret("İş", source="process")))
    assert "İşlem" in [suggestion.text for suggestion in result.suggestions]
