"""Lowercased and tokenized input is answered like ordinary text."""

import pytest

from wlac.completion.request import BaseCompletionRequest
from wlac.text.detokenization import detokenize_text, is_tokenized


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('he said : " we don \'t know ( yet ) . "', 'he said: "we don\'t know (yet)."'),
        ("a so ##AT##-##AT## called e @-@ mail , 5 % more", "a so-called e-mail, 5% more"),
        ("qu' il ouvre l' application , ", "qu'il ouvre l'application, "),
        ("sie sagte : „ ja ( ", "sie sagte: „ja ( "),
    ],
)
def test_detokenization_attaches_punctuation(text, expected):
    assert is_tokenized(text)
    assert detokenize_text(text) == expected


@pytest.mark.parametrize(
    "source",
    [
        "Run git add .",
        "git add .",
        "Separate the values with , or with a space.",
        "Comment ouvrir le fichier ?",
        "cannot open the linux kernel module",
        "(c) the buyer in berlin fails to pay the price.",
        "usage: cp [ -r ] source target",
    ],
)
def test_ordinary_text_is_unchanged(int8_model, source):
    normalizer = int8_model.engine.normalizer
    assert normalizer.normalize_source(source) == source
    assert normalizer.normalize_target(source, "die datei , ") == "die datei , "


def test_truecasing_preserves_codes_and_cased_translations(int8_model):
    normalizer = int8_model.engine.normalizer
    source = "in berlin , open %s with -london on monday ."
    assert normalizer.normalize_source(source) == "In Berlin, open X with -london on Monday."
    assert normalizer.normalize_target(source, "die regierung , die es") == "Die Regierung, die es"
    assert normalizer.normalize_target(source, "am 3. januar . es war") == "Am 3. Januar. Es war"
    assert normalizer.normalize_target(source, "Die regierung") == "Die regierung"


@pytest.mark.parametrize(
    ("tokenized", "ordinary"),
    [
        (
            ("the government in berlin doesn &apos;t agree , we hear .", "die regierung in berlin"),
            ("The government in Berlin doesn't agree, we hear.", "Die Regierung in Berlin"),
        ),
        (
            ("we know that europe needs more workers .", "wir wissen , dass europa mehr"),
            ("We know that Europe needs more workers.", "Wir wissen, dass Europa mehr"),
        ),
    ],
)
def test_tokenized_request_gets_the_suggestions_of_ordinary_text(int8_model, tokenized, ordinary):
    def complete(source, left):
        request = BaseCompletionRequest(source=source, left=left, typed="")
        result = int8_model.engine.complete(request.build_query(int8_model.engine))
        return [(word.text, round(word.confidence, 3)) for word in result.suggestions]

    assert complete(*tokenized) == complete(*ordinary) != []
