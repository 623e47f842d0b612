"""The glossary's constraints on the continuation of one unit: missing and forbidden terms."""

from collections.abc import Sequence
from dataclasses import replace

from wlac.continuation.greedy_search import ScoredText
from wlac.continuation.text_edits import Edit, apply_edits, build_deletion
from wlac.decoding.capabilities import SupportsContinuation
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.query import Query
from wlac.guided.cross_attention import compute_cross_attention
from wlac.terminology.german import is_infinitive, split_particle
from wlac.terminology.inflection import inflect_term
from wlac.terminology.source_matching import ApplicableTerm
from wlac.terminology.source_terms import ForbiddenUse, SourceTerms
from wlac.terminology.target_matching import find_term_spans
from wlac.terminology.text_index import TextIndex
from wlac.text.offsets import Span, find_word_token_spans
from wlac.text.words import is_word_character

MIN_TRANSLATION_ATTENTION = 0.4
"""A word with this share of its attention on a term is that term's translation."""
MAX_CONTENT_WORD_ZIPF_FREQUENCY = 6.0
MAX_INSERTED_FORMS = 6
MAX_CHECKED_TERMS = 16
"""Further missing terms of one sentence are not inserted."""


class TermConstraints:
    """Checks the texts that are decoded for the normalized `query`."""

    def __init__(
        self,
        model: SupportsContinuation,
        query: Query,
        unit_terms: SourceTerms,
        segment_terms: SourceTerms,
        phrases: Sequence[str],
    ) -> None:
        """`unit_terms` are required. `segment_terms` are forbidden, except in the `phrases`."""
        self._model, self._query = model, query
        self._unit_terms, self._segment_terms = unit_terms, segment_terms
        self._phrases = phrases
        self._is_unspaced = query.caret.unspaced_language
        self._waived_terms: set[ApplicableTerm] = set()

    def list_targets(self) -> list[str]:
        return [target for term in self._unit_terms.required_terms for target in term.targets]

    def translate_symbol_terms(self) -> Query:
        """Return the query with the target of each term such as `C++` or `½` in its source.

        Their digits and signs are then no literals that a translation must copy.
        """
        source = self._query.source
        edits = [
            Edit(start, end, term.targets[0])
            for term in self._unit_terms.required_terms
            for start, end, *_ in term.occurrences
            if not source[start:end].replace(" ", "").isalpha()
        ]
        return replace(self._query, source=apply_edits(ScoredText.from_text(source, 0), edits).text)

    def list_forms(self, term: ApplicableTerm) -> list[str]:
        """Return the forms in which `term` may be inserted, most probable first."""
        language, inflection = self._unit_terms.language, term.occurrences[0].inflection
        forms = inflect_term(term.targets[0], language, self._model.lexicon.get_zipf_frequencies)
        return sorted(forms, key=lambda form: forms[form] is not inflection)[:MAX_INSERTED_FORMS]

    def find_missing_particle(self, term: ApplicableTerm, text: str) -> str:
        """Return the particle of the missing `term` if its verb precedes, as `Fügen Sie` does."""
        particle, verb = split_particle(term.targets[0].split()[-1])
        if not (particle and self._unit_terms.language == "de" and is_infinitive(verb)):
            return ""
        index = TextIndex(self._query.caret.left + text, "de")
        return particle if find_term_spans(verb, index) else ""

    def find_missing_terms(self, text: str) -> list[ApplicableTerm]:
        caret = self._query.caret
        terms = self._unit_terms.find_missing_terms(caret.left + text + caret.right)
        del terms[MAX_CHECKED_TERMS:]
        return [term for term in terms if term not in self._waived_terms]

    def waive_term(self, term: ApplicableTerm) -> None:
        self._waived_terms.add(term)

    def waive_translated_terms(self, text: str) -> DecodingCoroutine[None]:
        """Stop requiring the terms that a context translates with another word.

        The translator has chosen that word, so an insertion would translate the term twice.
        """
        caret = self._query.caret
        if not (caret.left + caret.right).strip():
            return
        for term in self.find_missing_terms(text):
            offset = yield from self.find_translation_offset(term, text)
            is_in_right = offset is None and caret.right.strip()
            is_in_left = (offset or 0) < 0 and not self.find_missing_particle(term, text)
            if is_in_left or is_in_right or not text.strip():
                self.waive_term(term)

    def find_translation_offset(
        self, term: ApplicableTerm, text: str
    ) -> DecodingCoroutine[int | None]:
        """Return the offset in `text` of the first content word that translates `term`, if any.

        It is negative for a word of the left context.
        """
        left, source = self._query.caret.left, self._query.source
        query = replace(self._query, caret=self._model.parse_caret(""))
        weights = yield from compute_cross_attention(self._model.tree_cache, query, left + text)
        is_term_column = [
            any(start < each.end and each.start < end for each in term.occurrences)
            for start, end in find_word_token_spans(source)
        ]
        shares = weights[:, is_term_column].sum(axis=1) / weights.sum(axis=1).clip(min=1e-6)
        for (start, end), share in zip(find_word_token_spans(left + text), shares, strict=True):
            word = (left + text)[start:end]
            if share > MIN_TRANSLATION_ATTENTION and word.isalnum():
                (frequency,) = self._model.lexicon.get_zipf_frequencies([word])
                if frequency < MAX_CONTENT_WORD_ZIPF_FREQUENCY or self._is_unspaced:
                    return start - len(left)
        return None

    def find_forbidden_word(self, text: str, start: int = 0) -> Span | None:
        """Return the span in `text` of the first forbidden words that end after `start`."""
        return next((span for span, _ in self._find_forbidden_words(text, start)), None)

    def remove_forbidden_terms(self, output: ScoredText) -> ScoredText:
        """Replace each forbidden term with an allowed one, or delete it if there is none."""
        may_replace = True  # only once, so that the text gets shorter in each later round
        while words := self._find_forbidden_words(output.text, 0):
            edits: list[Edit] = []
            for (start, end), use in words:
                if edits and start < edits[-1].end:
                    continue
                if may_replace and use.term.targets:
                    edits.append(Edit(start, end, use.term.targets[0]))
                else:
                    edits.append(build_deletion(output.text, start, end))
            output, may_replace = apply_edits(output, edits), False
        return output

    def _find_forbidden_words(self, text: str, start: int) -> list[tuple[Span, ForbiddenUse]]:
        """Return each forbidden use, with the span in `text` of the whole words that hold it."""
        left = self._query.caret.left
        words = []
        for use in self._segment_terms.find_forbidden_uses(left + text, len(left) + start):
            word_start, word_end = max(use.span[0] - len(left), 0), use.span[1] - len(left)
            while word_start and is_word_character(text[word_start - 1]) and not self._is_unspaced:
                word_start -= 1
            while is_word_character(text[word_end : word_end + 1]) and not self._is_unspaced:
                word_end += 1
            word_start += text[word_start] == " "
            if word_start < word_end and not any(
                text[word_start:word_end] in phrase for phrase in self._phrases
            ):
                words.append(((word_start, word_end), use))
        return words
