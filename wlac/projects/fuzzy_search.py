"""Exact and fuzzy search of a translation memory, in time independent of the memory's size."""

import json
import math
from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from wlac.arrays import IntArray
from wlac.corpus.loader import to_plain_text_segment
from wlac.corpus.parallel import Segment
from wlac.projects.index_keys import compute_segment_keys, split_index_words
from wlac.projects.match_excerpts import extract_excerpt
from wlac.text.languages import LanguagePair
from wlac.text.negation import are_prefix_antonyms, remove_negations
from wlac.text.words import normalize_nfc

MAX_POSTINGS_PER_KEY = 150
"""Only the newest segments of each key are read. More frequent words rely on their bigram keys."""
MAX_QUERY_KEYS = 64
MAX_MATCH_COUNT = 48
CLOSEST_MATCH_COUNT = 4
"""The first matches have the highest scores. Later ones favor the keys that few matches have."""
COVERED_KEY_DECAY = 0.6
"""Multiplies a key's weight after each later match that has it."""
MAX_TOTAL_MATCH_CHARACTERS = 9000
"""Limit on the sources and targets of the matches. The match that exceeds it is the last."""
MAX_SEARCHED_CHARACTERS = 50_000
"""The same limit before long matches are shortened to excerpts."""
MAX_ALIGNMENT_COST = 300_000
"""The same limit on the matches' target bytes times the words of their source and of the query.
Computing the memory head's features is one uninterruptible step, linear in this sum."""
MAX_SMALL_MEMORY_SEGMENTS = 2000
"""Only a memory this small has distant matches: its sources share their decoder states."""
MAX_SMALL_MEMORY_MATCH_COUNT = 128
"""Includes the matches of `find_fuzzy_matches`."""
MAX_DISTANT_MATCH_CHARACTERS = 450
"""Per side. A distant match is never shortened, since an excerpt suits only one source."""
MAX_TOTAL_DISTANT_CHARACTERS = 20_000
MAX_CLOSE_MATCHES = 2
MIN_CLOSE_SIMILARITY = 0.5
MIN_OPPOSITE_SIMILARITY = 0.5
"""A match this similar that states the opposite is omitted: the memory head would copy it."""
MAX_EXACT_MATCH_COUNT = 5
MAX_INEXACT_SCORE = 0.99
"""The score of a source that differs only in case, punctuation or tags."""


class ScoredMatch(NamedTuple):
    source: str
    target: str
    score: float
    """`compute_source_similarity`, but 1 only if the match is exact."""


def find_exact_matches(
    db: Connection, pair: LanguagePair, source: str, plain_source: str
) -> tuple[Segment, ...]:
    """Return the raw segments whose source is `source` up to outer white space, newest first."""
    rows = db.execute(
        f"""SELECT id, source FROM (SELECT rowid AS key_id FROM keys WHERE keys MATCH ?
            ORDER BY rowid DESC LIMIT {MAX_POSTINGS_PER_KEY})
        CROSS JOIN segments ON id = key_id WHERE pair = ? ORDER BY id DESC""",
        (compute_segment_keys(str(pair), plain_source)[0], str(pair)),
    )
    segment_ids = [row[0] for row in rows if row[1].strip() == source.strip()]
    return tuple(_read_segments(db, "segments", pair, segment_ids[:MAX_EXACT_MATCH_COUNT]))


def find_fuzzy_matches(
    db: Connection, pair: LanguagePair, plain_source: str
) -> tuple[Segment, ...]:
    """Return plain-text matches: the closest ones, then examples of each word and bigram."""
    segment_ids = _select_segment_ids(*_read_postings(db, pair, plain_source))
    return select_excerpts(
        _read_segments(db, "plain_segments", pair, segment_ids), plain_source, pair
    )


def find_distant_matches(
    db: Connection, pair: LanguagePair, plain_source: str, fuzzy_matches: tuple[Segment, ...]
) -> tuple[Segment, ...]:
    """Return the plain-text matches that rank after `fuzzy_matches`; none for a large memory."""
    if db.execute("SELECT segment_count FROM head").fetchone()[0] > MAX_SMALL_MEMORY_SEGMENTS:
        return ()
    postings, key_weights = _read_postings(db, pair, plain_source)
    segment_ids = _select_segment_ids(postings, key_weights, MAX_SMALL_MEMORY_MATCH_COUNT)
    affirmative_words, negation_count = _split_affirmative_words(plain_source, pair.source)
    matches, character_count = [], 0
    for match in dict.fromkeys(_read_segments(db, "plain_segments", pair, segment_ids)):
        if not (
            match in fuzzy_matches
            or max(map(len, match)) > MAX_DISTANT_MATCH_CHARACTERS
            or _is_opposite(affirmative_words, negation_count, match.source, pair.source)
        ):
            matches.append(match)
            character_count += sum(map(len, match))
            if character_count > MAX_TOTAL_DISTANT_CHARACTERS:
                break
    return tuple(matches)


def select_excerpts(
    segments: Iterable[Segment], plain_source: str, pair: LanguagePair
) -> tuple[Segment, ...]:
    """Return the distinct excerpts of the first plain-text `segments`, up to the size limits."""
    excerpts: dict[Segment, None] = {}
    character_count = searched_count = alignment_cost = 0
    query_word_count = len(split_index_words(plain_source))
    affirmative_words, negation_count = _split_affirmative_words(plain_source, pair.source)
    for segment in segments:
        excerpt = extract_excerpt(segment, plain_source, pair)
        if not _is_opposite(affirmative_words, negation_count, excerpt.source, pair.source):
            excerpts[excerpt] = None
        character_count += sum(map(len, excerpt))
        searched_count += sum(map(len, segment))
        word_count = query_word_count + len(split_index_words(excerpt.source))
        alignment_cost += word_count * len(excerpt.target.encode())
        if (
            character_count > MAX_TOTAL_MATCH_CHARACTERS
            or searched_count > MAX_SEARCHED_CHARACTERS
            or alignment_cost > MAX_ALIGNMENT_COST
        ):
            break
    return tuple(excerpts)


def _split_affirmative_words(text: str, language: str) -> tuple[list[str], int]:
    """Return the lowercase words of `text` other than negations, and the count of those."""
    affirmative_text, negation_count = remove_negations(text, language)
    return split_index_words(affirmative_text.lower()), negation_count


def _is_opposite(words: list[str], negation_count: int, match_source: str, language: str) -> bool:
    """Return whether a close `match_source` differs by a negation, or by a swap of two words."""
    match_words, match_negation_count = _split_affirmative_words(match_source, language)
    if Levenshtein.normalized_similarity(words, match_words) < MIN_OPPOSITE_SIMILARITY:
        return False
    substitutions = [
        (words[edit.src_pos], match_words[edit.dest_pos])
        for edit in Levenshtein.editops(words, match_words)
        if edit.tag == "replace"
    ]
    return match_negation_count != negation_count or any(
        are_prefix_antonyms(word, match_word, language)
        or ((match_word, word) in substitutions and word.isalpha())
        for word, match_word in substitutions
    )


def compute_source_similarity(plain_source: str, match_source: str) -> float:
    """Return one minus the normalized edit distance between the lowercase words of two sources."""
    words, match_words = (split_index_words(text.lower()) for text in (plain_source, match_source))
    return Levenshtein.normalized_similarity(words, match_words)


def select_close_matches(plain_source: str, matches: Sequence[Segment]) -> list[Segment]:
    """Return the few `matches` that a translation of `plain_source` would repair."""
    return [
        match
        for match in matches[:MAX_CLOSE_MATCHES]
        if match.source != plain_source
        and compute_source_similarity(plain_source, match.source) >= MIN_CLOSE_SIMILARITY
    ]


def find_scored_matches(
    db: Connection, pair: LanguagePair, source: str, limit: int
) -> list[ScoredMatch]:
    """Return up to `limit` raw segments by descending similarity to the raw `source`."""
    source = normalize_nfc(source)
    plain_source = to_plain_text_segment(source, "").source
    postings, key_weights = _read_postings(db, pair, plain_source)
    segment_ids = _select_segment_ids(postings, key_weights, closest_count=MAX_MATCH_COUNT)
    scores = dict.fromkeys(find_exact_matches(db, pair, source, plain_source), 1.0)
    for segment in _read_segments(db, "segments", pair, segment_ids):
        match_source = to_plain_text_segment(segment.source, "").source
        if score := compute_source_similarity(plain_source, match_source):
            is_exact = segment.source.strip() == source.strip()
            scores.setdefault(segment, 1.0 if is_exact else min(score, MAX_INEXACT_SCORE))
    matches = [ScoredMatch(*segment, score) for segment, score in scores.items()]
    return sorted(matches, key=lambda match: -match.score)[:limit]


def _read_segments(
    db: Connection, table: str, pair: LanguagePair, segment_ids: list[int]
) -> list[Segment]:
    rows = db.execute(
        f"""SELECT source, target FROM json_each(?) AS ids
        CROSS JOIN {table} ON {table}.id = ids.value WHERE pair = ? ORDER BY ids.key""",
        (json.dumps(segment_ids), str(pair)),
    )
    return [Segment(*row) for row in rows]


def _read_postings(
    db: Connection, pair: LanguagePair, plain_source: str
) -> tuple[list[IntArray], list[float]]:
    """Return the segment IDs and the inverse document frequency of each key that has segments."""
    max_id, total_count = db.execute(
        "SELECT (SELECT max(id) FROM segments), segment_count FROM head"
    ).fetchone()
    limit = MAX_POSTINGS_PER_KEY
    rows = db.execute(
        f"""SELECT key, (SELECT group_concat(rowid) FROM
            (SELECT rowid FROM keys WHERE keys MATCH value ORDER BY rowid DESC LIMIT {limit}))
        FROM json_each(?)""",
        (json.dumps(compute_segment_keys(str(pair), plain_source)[:MAX_QUERY_KEYS]),),
    )
    postings, weights = [], []
    for key_index, joined_ids in rows:
        if joined_ids and max_id:
            postings.append(ids := np.fromstring(joined_ids, np.int64, sep=","))
            # A truncated posting list covers only the segments since its oldest ID.
            count = total_count if len(ids) < limit else min(max_id - ids[-1] + 1, total_count)
            boost = 1 if key_index else 100  # key 0 is the hash of the whole text
            weights.append(math.log(1 + max(count, 1) / len(ids)) * boost)
    return postings, weights


def _select_segment_ids(
    postings: list[IntArray],
    key_weights: list[float],
    count: int = MAX_MATCH_COUNT,
    closest_count: int = CLOSEST_MATCH_COUNT,
) -> list[int]:
    """Greedily take the segment whose keys have the highest total weight. The newest wins a tie."""
    if not postings:
        return []
    segment_ids, columns = np.unique(np.concatenate(postings), return_inverse=True)
    key_indices = np.repeat(np.arange(len(postings)), list(map(len, postings)))
    has_key = np.zeros((len(postings), len(segment_ids)), np.float32)
    has_key[key_indices, columns] = 1
    weights = np.array(key_weights, np.float32)
    scores = weights @ has_key + np.linspace(0, 1e-3, len(segment_ids))
    selected_ids: list[int] = []
    while len(selected_ids) < min(count, len(segment_ids)):
        column = scores.argmax()
        selected_ids.append(int(segment_ids[column]))
        scores[column] = -np.inf
        if len(selected_ids) >= closest_count:
            (keys,) = has_key[:, column].nonzero()
            scores -= (1 - COVERED_KEY_DECAY) * weights[keys] @ has_key[keys]
            weights[keys] *= COVERED_KEY_DECAY
    return selected_ids
