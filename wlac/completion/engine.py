"""The completion engine: a model of either family, with normalization and project reranking."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

from wlac.completion.formality import FORMALITY_PAIRS, select_register, validate_formality
from wlac.completion.glossary import Glossary
from wlac.completion.glossary_rerank import complete_with_glossary
from wlac.completion.inline_completion import complete_inline_element
from wlac.completion.localized_words import (
    CompleteFunction,
    complete_model_prefixes,
    conjugate_suggestions,
    respell_suggestions,
)
from wlac.completion.match_words import MatchWordCompleter
from wlac.completion.normalization import TextNormalizer, parse_source
from wlac.completion.number_completion import extend_caret_to_number, merge_source_numbers
from wlac.completion.preferences import NO_PREFERENCES, Preferences
from wlac.completion.rejected_words import demote_rejected_words
from wlac.completion.request import InvalidRequest
from wlac.completion.state_precomputation import compute_close_match_states
from wlac.completion.term_candidates import complete_accelerated_terms
from wlac.completion.translation_memory import TranslationMemory
from wlac.completion.typo_correction import (
    MAX_CORRECTED_PROBABILITY,
    MIN_CORRECTION_ODDS,
    build_corrected_query,
    estimate_match_probability,
    iter_term_probabilities,
    merge_suggestions,
    select_corrections,
)
from wlac.completion.word_alignment import add_source_spans
from wlac.decoding.capabilities import SupportsAlignment, SupportsContinuation
from wlac.decoding.coroutines import DecodingCoroutine, gather_coroutines, run_coroutine
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.query import Completer, CompletionResult, Query, StageTimings
from wlac.decoding.steering import Steering
from wlac.localization.sharp_s import SWISS_TAG
from wlac.projects.snapshot import ProjectSnapshot
from wlac.steering.formality_steering import build_formality_steering
from wlac.steering.memory_steerer import MemorySteerer
from wlac.steering.term_steering import TermSteering
from wlac.terminology.source_terms import SourceTerms
from wlac.terminology.target_matching import find_term_spans
from wlac.terminology.text_index import TextIndex
from wlac.text.caret import Caret
from wlac.text.formality import Register
from wlac.text.languages import LanguagePair
from wlac.text.number_locale import find_regional_separators
from wlac.text.typography import get_typography
from wlac.text.typos import TypoModel, add_corrections, is_correctable
from wlac.text.words import EXTENDABLE_WORD


@dataclass
class CompletionEngine(Completer):
    name: str
    model: Completer
    normalizer: TextNormalizer
    memory_steerer: MemorySteerer | None
    """None for a masked model."""
    pair: LanguagePair
    lexicon: Lexicon
    project: ProjectSnapshot | None = None
    preferences: Preferences = NO_PREFERENCES
    memory: TranslationMemory | None = None
    glossary: Glossary | None = None
    register: Register | None = None
    """If set, the register of every query. A continuation's sentences share its whole context's."""

    def __post_init__(self) -> None:
        self.pinyin = self.model.pinyin
        self.typography = get_typography(self.preferences.target_tag or self.pair.target)
        self.separators = find_regional_separators(self.preferences.target_tag)
        self._is_swiss = bool(SWISS_TAG.fullmatch(self.preferences.target_tag))

    @property
    def cache_version(self) -> Hashable:
        """Engines with equal versions return the same result for the same query."""
        project_version = self.project and (self.project.project_id, self.project.version)
        steerer = self.memory and self.memory_steerer
        state_revision = steerer and steerer.state_cache.get_revision(self.memory_id)
        return self.name, project_version, state_revision, self.preferences.fingerprint

    @property
    def memory_id(self) -> Hashable:
        """The scope of the cached results that new match states invalidate."""
        return self.project.project_id if self.project else self.preferences.fingerprint

    def require_alignment(self) -> SupportsAlignment:
        if not isinstance(self.model, SupportsAlignment):
            raise self._build_unsupported_error()
        return self.model

    def require_continuation(self) -> SupportsContinuation:
        if not isinstance(self.model, SupportsContinuation):
            raise self._build_unsupported_error()
        return self.model

    def _build_unsupported_error(self) -> InvalidRequest:
        return InvalidRequest(f"{self.name} is a masked model, which only completes words")

    def bind_project(
        self, project: ProjectSnapshot | None, preferences: Preferences = NO_PREFERENCES
    ) -> CompletionEngine:
        """Return an engine that follows a request's own `preferences`, and then `project`."""
        if project is None and preferences is NO_PREFERENCES:
            return self
        if preferences.formality:
            validate_formality(self.name, self.model, self.pair)
        glossary = None
        if project or preferences.terms:
            glossary = Glossary(project, preferences.terms, self.pair, self.normalizer)
        has_memory = project or preferences.matches
        memory = TranslationMemory(project, preferences.matches, glossary) if has_memory else None
        return replace(
            self, project=project, preferences=preferences, memory=memory, glossary=glossary
        )

    def find_terms(self, source: str) -> SourceTerms:
        """Return the terms that apply to the raw `source`, with spans in its normalized text."""
        if not self.glossary:
            return SourceTerms((), self.pair.target)
        return self.glossary.find_terms(self.normalizer.normalize_source(source))

    def is_sharp_s_term(self, source: str, word: str) -> bool:
        """Return whether `word` is a form of a word that a term of `source` spells with `ß`."""
        index = TextIndex(word, self.pair.target)
        targets = (text for term in self.find_terms(source).required_terms for text in term.targets)
        term_words = (each for text in targets for each in text.split() if "ß" in each)
        return any(find_term_spans(term_word, index) for term_word in term_words)

    def attach_steering(self, query: Query) -> Query:
        """Return `query` with the steering that every search for it must use."""
        register = self.register or self._select_register(query)
        if not (self.memory or self.glossary or register or self._is_swiss):
            return query
        factory = partial(self._create_steerings, register, query.cache_namespace)
        return replace(query, create_steerings=factory, register=register, is_swiss=self._is_swiss)

    def _select_register(self, query: Query) -> Register | None:
        if self.pair not in FORMALITY_PAIRS:
            return None
        default = self.project.settings.formality if self.project else None
        requested = self.preferences.formality or default
        register = select_register(query, self.pair, requested, self.memory)
        return register if register and isinstance(self.model, SupportsAlignment) else None

    def _create_steerings(
        self, register: Register | None, cache_namespace: str, source_window: str
    ) -> tuple[Steering, ...]:
        tokenizer = self.require_alignment().tree_cache.vocabulary.tokenizer
        steerings: list[Steering] = []
        memory, steerer = self.memory, self.memory_steerer
        if memory and steerer and (matches := memory.find_fuzzy_matches(source_window, self.pair)):
            distant_matches = memory.find_distant_matches(source_window)
            steerings.append(
                steerer.create_steering(source_window, matches, distant_matches, cache_namespace)
            )
        if register and (steering := build_formality_steering(register, source_window, tokenizer)):
            steerings.append(steering)
        if self.glossary and (terms := self.glossary.find_terms(source_window).required_terms):
            is_informal = register is not None and register.formality == "informal"
            steerings.append(
                TermSteering(source_window, terms, is_informal, tokenizer, self.lexicon)
            )
        return tuple(steerings)

    def parse_caret(
        self, left: str, right: str = "", typed_prefix: str | None = None, source: str = ""
    ) -> Caret:
        caret = self.model.parse_caret(left, right, typed_prefix)
        if typed_prefix is not None:
            return caret
        caret = caret.adjust_to_inline_elements(parse_source(source), left, right)
        caret = extend_caret_to_number(caret, source, self.pair, self.separators)
        get_frequencies = self.lexicon.get_zipf_frequencies
        return caret.adjust_to_language(self.pair.target, get_frequencies, self.typography)

    def complete(self, query: Query) -> CompletionResult:
        return run_coroutine(self.generate_completion(query))

    def generate_completion(self, query: Query) -> DecodingCoroutine[CompletionResult]:
        """Complete the typed prefix and, if it matches no likely word, its corrections too."""
        if _is_in_inline_element(query):
            suggestions = complete_inline_element(parse_source(query.source), query.caret)
            terms = self.find_terms(query.source)
            suggestions += complete_accelerated_terms(terms, query.caret, self.lexicon)
            suggestions = merge_source_numbers(query, self.pair, self.separators, suggestions)
            suggestions = demote_rejected_words(suggestions, query.rejected)
            return CompletionResult(suggestions, StageTimings())
        query = self.attach_steering(query)
        yield from compute_close_match_states(self, query)
        result = yield from self._complete_prefix(query)
        if not (query.exact_prefix or self.pinyin or query.is_unanswerable):
            result = yield from self._correct_typos(query, result)
        if query.is_swiss:
            is_term = partial(self.is_sharp_s_term, query.source)
            suggestions = respell_suggestions(query, result.suggestions, is_term)
            result = result._replace(suggestions=suggestions)
        if self.memory and not self.pinyin:
            suggestions = self.memory.promote_exact_word(query, result.suggestions)
            result = result._replace(suggestions=suggestions)
        result = result._replace(
            suggestions=demote_rejected_words(result.suggestions, query.rejected)
        )
        if query.spans and isinstance(self.model, SupportsAlignment):
            suggestions = yield from add_source_spans(
                self.model.tree_cache, self.normalizer, query, result.suggestions
            )
            return result._replace(suggestions=suggestions)
        return result

    def _complete_prefix(self, query: Query) -> DecodingCoroutine[CompletionResult]:
        """Normalize `query`, run the model, rerank with the glossary, and denormalize it."""
        if self.glossary:
            source = self.glossary.resolve_accelerators(query.source, self.lexicon)
            query = query if source is query.source else replace(query, source=source)
        normalized_query = self.normalizer.normalize_query(query)
        model = self.model
        if self.memory and not (self.memory_steerer or self.pinyin):
            model = MatchWordCompleter(model, self.memory, self.pair)
        complete: CompleteFunction = model.generate_completion
        if not normalized_query.is_unanswerable and (terms := self.find_terms(query.source)):
            complete = partial(complete_with_glossary, model, terms=terms, lexicon=self.lexicon)
        language = self.pair.target
        result = yield from complete_model_prefixes(
            complete, normalized_query, language, self.lexicon
        )
        if query.register:
            tree_cache = self.require_alignment().tree_cache
            job = conjugate_suggestions(
                tree_cache, normalized_query, result.suggestions, self.lexicon
            )
            result = result._replace(suggestions=(yield from job))
        suggestions = self.normalizer.denormalize_suggestions(query, result.suggestions)
        suggestions = merge_source_numbers(query, self.pair, self.separators, suggestions)
        return result._replace(suggestions=suggestions)

    def _correct_typos(
        self, query: Query, result: CompletionResult
    ) -> DecodingCoroutine[CompletionResult]:
        """Return `result`, merged with the completions of any probable corrections."""
        match_probability = estimate_match_probability(result.suggestions, self.lexicon)
        typed_prefix = query.caret.typed_prefix
        if match_probability >= MAX_CORRECTED_PROBABILITY or not is_correctable(typed_prefix):
            return result
        start_time = perf_counter()
        normalized_query = self.normalizer.normalize_query(query)
        if normalized_query.is_unanswerable:
            return result
        corrections = yield from self.model.find_corrections(
            normalized_query, MIN_CORRECTION_ODDS * match_probability
        )
        if terms := self.find_terms(query.source):
            words = iter_term_probabilities(normalized_query, terms, self.lexicon)
            typo_model = TypoModel(normalized_query.caret.typed_prefix)
            add_corrections(corrections, typo_model.find_word_corrections(words), 1.0)
        if not (corrections := select_corrections(corrections, match_probability)):
            return result
        corrected_results = yield from gather_coroutines(
            [
                self._complete_prefix(
                    build_corrected_query(query, normalized_query.caret, prefix, self.pair.target)
                )
                for prefix in corrections
            ]
        )
        suggestions = merge_suggestions(
            [each.suggestions for each in (result, *corrected_results)],
            [match_probability, *corrections.values()],
            self.lexicon,
            query.limit,
        )
        recall_seconds = result.timings.recall + perf_counter() - start_time
        return CompletionResult(suggestions, result.timings._replace(recall=recall_seconds))

    def prefill_cache(self, query: Query) -> DecodingCoroutine[None]:
        return self.model.prefill_cache(
            self.normalizer.normalize_query(self.attach_steering(query))
        )

    def predict_next_characters(self, query: Query) -> DecodingCoroutine[dict[str, float]]:
        if _is_in_inline_element(query):
            return {}
        normalized_query = self.normalizer.normalize_query(self.attach_steering(query))
        return (yield from self.model.predict_next_characters(normalized_query))

    def clear_cache(self) -> None:
        self.model.clear_cache()


def _is_in_inline_element(query: Query) -> bool:
    typed_prefix = query.caret.typed_prefix
    return bool(typed_prefix) and not EXTENDABLE_WORD.fullmatch(typed_prefix)
