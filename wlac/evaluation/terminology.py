"""How well continuations follow a glossary that is extracted from the first half of a job."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from wlac.completion.engine import CompletionEngine
from wlac.completion.normalization import parse_source
from wlac.completion.preferences import Preferences
from wlac.corpus.loader import to_plain_text_segment
from wlac.corpus.parallel import Segment
from wlac.decoding.coroutines import run_coroutine
from wlac.decoding.query import Query
from wlac.errors import WlacError
from wlac.evaluation.interactive import build_translate_function, compute_bleu
from wlac.formats.entries import Entry
from wlac.guided.cross_attention import compute_cross_attention
from wlac.progress import track_progress
from wlac.text.caret import FUNCTION_WORD_ZIPF_FREQUENCY
from wlac.text.offsets import find_word_token_spans

MIN_FORBIDDEN_CHARACTERS = 4


class TermReport(BaseModel):
    """Measured on the second half of the job. Each pair is without and with the glossary."""

    segments: int
    applicable_terms: int
    used_terms: tuple[int, int]
    forbidden_uses: tuple[int, int]
    bleu: tuple[float, float]
    failures: list[Segment]
    """The translations with the glossary that lack a term, or have a forbidden one."""


def evaluate_terms(
    engine: CompletionEngine, segments: Sequence[Segment], step: int = 1
) -> TermReport:
    """Translate each `step`th segment of the second half, without and with a glossary.

    The glossary also forbids each word that the model writes by itself in place of a term.
    """
    from wlac.align.term_extraction import extract_terms

    if len(segments) < 2:
        raise WlacError(f"a job needs at least 2 segments, and the data has {len(segments)}")
    half = len(segments) // 2
    memory = [to_plain_text_segment(*segment) for segment in segments[:half]]
    entries = [Entry(term.source, term.target) for term in extract_terms(memory, engine.pair)]
    return evaluate_glossary(engine, entries, segments[half::step])


def evaluate_glossary(
    engine: CompletionEngine, entries: Sequence[Entry], segments: Sequence[Segment]
) -> TermReport:
    allowed_engine = engine.bind_project(None, Preferences(tuple(entries)))
    baselines = []
    forbidden_entries: list[Entry] = []
    for source, _ in track_progress(segments, "Translating without the glossary"):
        baselines.append(build_translate_function(engine)(source, ""))
        forbidden_entries += _iter_forbidden_entries(allowed_engine, source, baselines[-1])
    engine = engine.bind_project(None, Preferences((*entries, *dict.fromkeys(forbidden_entries))))

    translations, failures = [], []
    term_count, missing_counts, forbidden_counts = 0, [0, 0], [0, 0]
    pairs = list(zip(segments, baselines, strict=True))
    for (source, _), baseline in track_progress(pairs, "Translating with the glossary"):
        translations.append(build_translate_function(engine)(source, ""))
        terms = engine.find_terms(source)
        term_count += len(terms.required_terms)
        for index, text in enumerate(
            map(parse_source(source).convert, (baseline, translations[-1]))
        ):
            missing_terms, uses = terms.find_missing_terms(text), terms.find_forbidden_uses(text)
            missing_counts[index] += len(missing_terms)
            forbidden_counts[index] += len(uses)
        if missing_terms or uses:
            failures.append(Segment(source, translations[-1]))
    references = [target for _, target in segments]
    return TermReport(
        segments=len(segments),
        applicable_terms=term_count,
        used_terms=(term_count - missing_counts[0], term_count - missing_counts[1]),
        forbidden_uses=(forbidden_counts[0], forbidden_counts[1]),
        bleu=(compute_bleu(baselines, references), compute_bleu(translations, references)),
        failures=failures,
    )


def _iter_forbidden_entries(
    engine: CompletionEngine, source: str, translation: str
) -> Iterator[Entry]:
    """For each term that `translation` lacks, forbid the content word that attends most to it."""
    text = engine.normalizer.normalize_target(source, translation)
    if not (terms := engine.find_terms(source).find_missing_terms(text)):
        return
    model, source = engine.require_alignment(), engine.normalizer.normalize_source(source)
    query = Query(source, model.parse_caret(""))
    weights = run_coroutine(compute_cross_attention(model.tree_cache, query, text))
    words = [text[start:end] for start, end in find_word_token_spans(text)]
    for term in terms if words else ():
        start, end, *_ = term.occurrences[0]
        columns = [start < span[1] and span[0] < end for span in find_word_token_spans(source)]
        word = words[weights[:, columns].sum(axis=1).argmax()]
        is_rare = engine.lexicon.get_zipf_frequencies([word])[0] < FUNCTION_WORD_ZIPF_FREQUENCY
        if word.isalpha() and len(word) >= MIN_FORBIDDEN_CHARACTERS and is_rare:
            yield Entry(term.entries[0].source, word, forbidden=True)
