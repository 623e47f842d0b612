"""Case, word breaks, tokenization and punctuation in the scripts of the default backbones."""

import unicodedata
from functools import cache

import pytest
import regex

from helpers.catalogs import read_catalog
from helpers.toy_models import train_sentencepiece
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.output_vocabulary import OutputColumns
from wlac.export.vocabulary import estimate_token_frequencies, load_word_frequencies
from wlac.localization.punctuation import rewrite_punctuation
from wlac.terminology.text_index import TextIndex
from wlac.text.caret import Caret
from wlac.text.casing import Truecaser, is_uppercase
from wlac.text.languages import LanguagePair
from wlac.text.letter_case import (
    capitalize_word,
    convert_to_all_caps,
    lowercase_prefix,
    lowercase_text,
    uppercase_text,
)
from wlac.text.sentences import split_sentences
from wlac.text.spacing import get_leading_space
from wlac.text.tokenizer import SPACE_MARKER, PairTokenizer, Tokenizer
from wlac.text.typography import get_typography
from wlac.text.words import WORD, is_completion, remove_format_characters

LANGUAGES = ["el", "tr", "ru", "ar", "hi", "ja", "he", "ko", "th", "vi", "zh"]
for_each_language = pytest.mark.parametrize("language", LANGUAGES)


def read_texts(language):
    return [remove_format_characters(target) for _, target in read_catalog(language)]


def read_words(language):
    """Return the catalog's runs of letters that have a space or a period on each side."""
    pattern = regex.compile(r"(?<!\S)\p{L}[\p{L}\p{M}]*(?=\.?(?!\S))")
    words = sorted({word for text in read_texts(language) for word in pattern.findall(text)})
    assert len(words) > 200
    return words


@cache
def train_tokenizer(language):
    proto, _ = train_sentencepiece(read_texts(language), 1200, max_token_length=8)
    return Tokenizer(proto)


@for_each_language
def test_word_is_not_split_at_any_caret_position(language):
    for word in read_words(language):
        assert WORD.findall(f"«{word}».") == [word]
        for offset in range(1, len(word) + 1, 2):
            caret = Caret.from_context(f"1, {word[:offset]}", f"{word[offset:]} 2")
            assert (caret.raw_typed_prefix, caret.raw_word_suffix) == (word[:offset], word[offset:])


@for_each_language
def test_tokenizer_round_trip_keeps_the_text_and_its_offsets(language):
    tokenizer = train_tokenizer(language)
    for text in read_texts(language):
        token_ids = tokenizer.encode(text)
        assert tokenizer.decode(token_ids).split() == unicodedata.normalize("NFKC", text).split()
        if unicodedata.is_normalized("NFKC", text):
            spans = tokenizer.compute_token_spans(text)
            assert [text[start:end].strip() for start, end in spans] == [
                tokenizer.decode([token_id]).strip() for token_id in token_ids
            ]


@for_each_language
def test_every_token_of_a_word_matches_the_typed_letters(language):
    tokenizer = train_tokenizer(language)
    pair_tokenizer = PairTokenizer(tokenizer, tokenizer, [], 0, LanguagePair("en", language))
    columns = OutputColumns(pair_tokenizer, range(len(tokenizer.token_texts)))
    for word in read_words(language):
        remainder = unicodedata.normalize("NFKC", word)
        for token_id in tokenizer.encode(word):
            text = tokenizer.token_texts[token_id]
            for typed in {remainder, lowercase_prefix(remainder[:2], language)}:
                matching = columns.get_matching_columns(typed, text.startswith(SPACE_MARKER))
                assert token_id in matching, (word, text, typed)
            remainder = remainder[len(text.removeprefix(SPACE_MARKER)) :]


@pytest.mark.parametrize("language", ["el", "tr", "ru", "vi"])
def test_case_mappings_are_reversible(language):
    for word in filter(str.islower, read_words(language)):
        uppercase, capitalized = uppercase_text(word, language), capitalize_word(word, language)
        assert unicodedata.normalize("NFC", lowercase_text(uppercase, language)) == word
        assert lowercase_text(capitalized, language) == word
        assert is_completion(word, capitalized)
        assert is_completion(lowercase_prefix(uppercase[:3], language), word) or "ΐ" in word


@pytest.mark.parametrize(
    ("language", "text", "all_caps"),
    [
        ("el", "ρυθμίσεις", "ΡΥΘΜΙΣΕΙΣ"),
        ("el", "Μάιος ή προϊόν", "ΜΑΪΟΣ Ή ΠΡΟΪΟΝ"),
        ("tr", "ilişkili ışık", "İLİŞKİLİ IŞIK"),
        ("fr", "idée", "IDÉE"),
    ],
)
def test_all_caps_follow_the_language(language, text, all_caps):
    assert convert_to_all_caps(text, language) == all_caps


def test_turkish_uppercase_is_truecased_with_its_own_letters():
    truecaser = Truecaser(train_tokenizer("tr"), "tr")
    assert truecaser.truecase_uppercase_text("İÇİN YAZICI", all_uppercase=True).endswith("azıcı")
    assert truecaser.truecase_uppercase_text("İÇİN", all_uppercase=True) == "İçin"


@pytest.mark.parametrize("text", ["HTML ファイルを開く", "HTML फ़ाइल खोलें", "افتح ملف HTML"])
def test_acronym_does_not_make_a_caseless_script_uppercase(text):
    assert not is_uppercase(text)


def test_lexicon_finds_turkish_capitals_and_final_sigma():
    lexicon = Lexicon.from_zipf_frequencies({"ışık": 5.0, "için": 6.0, "τησ": 7.0}, "")
    assert lexicon.get_zipf_frequencies(["Işık", "İçin", "της"]) == [5.0, 6.0, 7.0]


@pytest.mark.parametrize(("language", "word"), [("el", "της"), ("tr", "İki")])
def test_output_layer_keeps_the_letters_that_the_word_list_folds(language, word):
    tokenizer = train_tokenizer(language)
    common_words = dict(list(load_word_frequencies(language).items())[:1500])
    frequencies = estimate_token_frequencies(tokenizer, common_words, language)
    assert set(tokenizer.encode(word)) <= set(frequencies)


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("el", ["Είστε σίγουροι;", "Το αρχείο θα διαγραφεί."]),
        ("tr", ["3. dosya silindi.", "İşlem bitti."]),
        ("ru", ["Файл удалён.", "Продолжить?"]),
        ("ar", ["هل أنت متأكد؟", "سيحذف الملف."]),
        ("hi", ["फ़ाइल मिटाई गई।", "आगे बढ़ें?"]),
        ("ja", ["削除しました。", "続けますか？"]),
    ],
)
def test_sentences_end_at_the_marks_of_the_script(language, sentences):
    assert split_sentences(" ".join(sentences), language) == sentences


@pytest.mark.parametrize(
    ("language", "left", "word", "is_typed", "expected"),
    [
        ("tr", "Paris'", "te", False, ""),
        ("ar", "نعم،", "لكن", True, " "),
        ("hi", "है।", "आगे", True, " "),
    ],
)
def test_space_before_a_word_follows_the_language(language, left, word, is_typed, expected):
    assert get_leading_space(left, word, language, is_typed=is_typed) == expected


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("el", 'Πατήστε "Ναι".', "Πατήστε «Ναι»."),
        ("sv", 'Klicka på "Spara".', "Klicka på ”Spara”."),
        ("hu", 'A "Mentés" gomb', "A „Mentés” gomb"),
        ("zh", '单击"保存", 然后关闭(可选).', "单击“保存”，然后关闭（可选）。"),
        ("zh", "GPS,版本1.5, 见a.txt, 好吗?", "GPS，版本1.5，见a.txt，好吗？"),
        ("zh", "共1,000个(PDF)...", "共1,000个(PDF)..."),
        ("ja", '"保存"を押し,閉じます.', "「保存」を押し、閉じます。"),
    ],
)
def test_normalized_punctuation_is_restored(language, text, expected):
    edits = rewrite_punctuation(text, range(len(text)), get_typography(language))
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    assert text == expected


@pytest.mark.parametrize(
    ("language", "term", "text"),
    [("tr", "ışık", "Işık"), ("tr", "kapı", "KAPI"), ("tr", "izin", "İzin"), ("el", "οδός", "ΟΔΟΣ")],
)  # fmt: skip
def test_term_is_found_in_any_casing(language, term, text):
    assert TextIndex(text, language).find_phrase([term]) == [0]
