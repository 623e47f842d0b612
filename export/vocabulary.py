"""Selects the output tokens and builds the lexicon, from the target language's word frequencies."""

from collections import Counter, defaultdict

import numpy as np
import wordfreq

from wlac.arrays import IntArray
from wlac.decoding.lexicon import Lexicon, compute_zipf_frequency
from wlac.models.guided.checkpoint import GuidedCheckpoint
from wlac.text.languages import get_wordfreq_code
from wlac.text.letter_case import capitalize_word, convert_to_all_caps, restore_final_sigma
from wlac.text.tokenizer import SPACE_MARKER, UNKNOWN_CHARACTER, Tokenizer
from wlac.text.words import UNSPACED_CHARACTER

TOKEN_COVERAGE = 0.996
"""The fraction of the language's token occurrences that the output layer covers."""
MAX_UNPRUNED_VOCABULARY_SIZE = 12_000
"""Pruning a vocabulary of up to this many tokens would lose words and save little."""
MIN_WORD_FREQUENCY = 1e-7
"""Rarer words do not count towards `TOKEN_COVERAGE`."""
MIN_CHARACTER_FREQUENCY = 1e-6
"""A character belongs to the language if the words that contain it exceed this total frequency."""


def load_word_frequencies(language: str) -> dict[str, float]:
    """Return the frequencies of case-folded words; empty if wordfreq has no list for `language`."""
    code = get_wordfreq_code(language)
    return wordfreq.get_frequency_dict(code) if code in wordfreq.available_languages() else {}


def select_output_tokens(checkpoint: GuidedCheckpoint) -> IntArray:
    """Return the sorted token IDs that `checkpoint`'s bundle scores, and that fine-tuning trains.

    Every word that the tokenizer can spell remains reachable.
    """
    pair_tokenizer = checkpoint.backbone.tokenizer
    tokenizer = pair_tokenizer.target
    word_frequencies = load_word_frequencies(checkpoint.pair.target)
    required_ids = [*(checkpoint.fine_tuned_token_ids or ()), *checkpoint.backbone.added_token_ids]
    valid_ids = {token_id for token_id, text in enumerate(tokenizer.token_texts) if text}
    valid_ids.add(tokenizer.eos_id)
    if not word_frequencies or len(valid_ids) <= MAX_UNPRUNED_VOCABULARY_SIZE:
        return np.array(sorted(valid_ids.union(required_ids)))
    frequencies = estimate_token_frequencies(tokenizer, word_frequencies, checkpoint.pair.target)
    ranked_ids = sorted(frequencies, key=frequencies.__getitem__, reverse=True)
    cumulative_frequencies = np.cumsum([frequencies[token_id] for token_id in ranked_ids])
    coverage = cumulative_frequencies / sum(frequencies.values())
    selected_ids = set(ranked_ids[: coverage.searchsorted(TOKEN_COVERAGE) + 1])
    for token_id, text in enumerate(tokenizer.token_texts):
        characters = text.removeprefix(SPACE_MARKER)
        # In a language without spaces, a token may span several words of the list.
        may_span_words = pair_tokenizer.unspaced_language and UNSPACED_CHARACTER.search(characters)
        if len(characters) <= 1 or not characters.isalpha() or may_span_words:
            selected_ids.add(token_id)
    return np.array(sorted((selected_ids & valid_ids).union(required_ids)))


def estimate_token_frequencies(
    tokenizer: Tokenizer, word_frequencies: dict[str, float], language: str
) -> dict[int, float]:
    """Return unnormalized frequencies by token ID."""
    # A list has a few hundred distinct frequencies, so the words of each are tokenized together.
    spellings_by_frequency: dict[float, list[str]] = defaultdict(list)
    for word, frequency in word_frequencies.items():
        if frequency >= MIN_WORD_FREQUENCY:
            # The list folds case, ß and ς, and omits word-internal forms (after a hyphen or quote).
            word = restore_final_sigma(word)
            spellings_by_frequency[frequency] += dict.fromkeys([word, word.replace("ss", "ß")])
    token_frequencies: dict[int, float] = defaultdict(float)
    for frequency, spellings in spellings_by_frequency.items():
        capitalized = [capitalize_word(spelling, language) for spelling in spellings]
        all_caps = [convert_to_all_caps(spelling, language) for spelling in spellings]
        for forms, case_weight in ((spellings, 1), (capitalized, 1), (all_caps, 0.02)):
            for word_internal, position_weight in ((False, 1), (True, 0.1)):
                for token_id, count in _count_tokens(tokenizer, forms, word_internal).items():
                    token_frequencies[token_id] += count * frequency * case_weight * position_weight
    return token_frequencies


def _count_tokens(tokenizer: Tokenizer, words: list[str], word_internal: bool) -> Counter[int]:
    """An unknown character before each word absorbs its space, as in `Tokenizer.tokenize`."""
    prefix = UNKNOWN_CHARACTER * word_internal
    counts = Counter(tokenizer.encode(" ".join(prefix + word for word in words)))
    return counts - Counter(tokenizer.encode(prefix) * len(words))


def build_lexicon(tokenizer: Tokenizer, word_frequencies: dict[str, float]) -> Lexicon:
    """Return a lexicon of the words, and of the common characters that `tokenizer` lacks."""
    character_frequencies: dict[str, float] = defaultdict(float)
    for word, frequency in word_frequencies.items():
        if not word.isascii():
            for character in set(word):
                character_frequencies[character] += frequency
    unknown_characters = {
        tokenizer.resolve_unknown_character(character) or ""
        for character, frequency in character_frequencies.items()
        if frequency > MIN_CHARACTER_FREQUENCY
    }
    zipf_frequencies = {
        word: compute_zipf_frequency(frequency) for word, frequency in word_frequencies.items()
    }
    return Lexicon.from_zipf_frequencies(zipf_frequencies, "".join(sorted(unknown_characters)))
