"""The text that the encoder reads in place of each term of a source."""

import unicodedata
from collections.abc import Iterable, Iterator

from wlac.decoding.encoded_source import SourceSubstitution
from wlac.decoding.lexicon import Lexicon
from wlac.terminology import german
from wlac.terminology.inflection import inflect_term, remove_reflexive_pronoun
from wlac.terminology.source_matching import ApplicableTerm, Occurrence
from wlac.terminology.word_forms import Inflection, WordForms
from wlac.text.tokenizer import UNKNOWN_CHARACTER, PairTokenizer, Tokenizer


def iter_substitutions(
    source: str,
    terms: Iterable[ApplicableTerm],
    tokenizer: PairTokenizer,
    lexicon: Lexicon,
    *,
    is_informal: bool,
) -> Iterator[SourceSubstitution]:
    """Yield each term's first target, inflected like the term, if the encoder can read it."""
    language = tokenizer.pair.target
    for term in terms:
        target = term.targets[0]
        if not _is_encodable(target, tokenizer.source):
            continue
        forms = inflect_term(target, language, lexicon.get_zipf_frequencies)
        for occurrence in term.occurrences:
            start, end = occurrence.start, occurrence.end
            text = _select_form(target, forms, occurrence, source[start:end], language)
            if language == "de" and (clause_end := occurrence.imperative_end):
                imperative = german.build_imperative(target, forms, is_informal=is_informal)
                text, complement = imperative or (text, "")
                if complement:
                    yield SourceSubstitution(clause_end, clause_end, f" {complement}")
            if source[start].isupper() and text.split()[0].islower():
                text = text[0].upper() + text[1:]
            yield SourceSubstitution(start, end, text)


def _select_form(
    target: str, forms: WordForms, occurrence: Occurrence, source_text: str, language: str
) -> str:
    options = [form for form in forms if forms[form] is occurrence.inflection] or [target]
    # A loanword keeps the source's plural: `Tests`, not `Testen`.
    text = max(options, key=lambda form: form.lower() == source_text.lower())
    if language != "de":
        return text
    is_unmarked = text.endswith(("er", "el")) or (
        occurrence.inflection is Inflection.PLURAL and text == target
    )
    if occurrence.is_plural and is_unmarked and not text.islower():
        return text + "s"  # the model reads `Benutzer` and `Felder` as singulars
    return remove_reflexive_pronoun(text, language)


def _is_encodable(text: str, tokenizer: Tokenizer) -> bool:
    """Return whether a copy of `text` can be restored. One unknown letter of a word can."""
    unknown_characters = set(text.replace(" ", "")) - tokenizer.alphabet
    if not (unicodedata.is_normalized("NFKC", text) and len(unknown_characters) < 2):
        return False
    if UNKNOWN_CHARACTER not in tokenizer.decode(tokenizer.encode(text)):
        return True
    return len(text) > 3 and all(
        character.isalpha() and tokenizer.resolve_unknown_character(character)
        for character in unknown_characters
    )
