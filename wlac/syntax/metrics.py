"""A tagger's accuracy or F1 against a treebank."""

from bisect import bisect_left
from collections.abc import Sequence

from wlac.syntax.config import TaggerKind
from wlac.syntax.tagging import Tagger, TaggerInput
from wlac.syntax.trees import (
    INSIDE_TAG,
    MAX_CHUNK_WORDS,
    TreebankSentence,
    extract_chunk_tags,
    find_word_spans,
)


def evaluate_tagger(tagger: Tagger, sentences: Sequence[TreebankSentence]) -> dict[str, float]:
    """Return, in percent, a supertagger's accuracy or a chunker's F1 per maximum chunk size."""
    inputs = [TaggerInput.from_text(sentence.text, tagger.tokenizer) for sentence in sentences]
    sentence_scores = tagger.network(inputs)

    def predict_tags(max_chunk_size: int) -> list[tuple[TreebankSentence, list[str]]]:
        tags = (
            [tagger.labels[index] for index in tagger.decode_tags(scores, max_chunk_size)]
            for scores in sentence_scores
        )
        return list(zip(sentences, tags, strict=True))

    if tagger.kind is TaggerKind.SUPERTAGGER:
        return {"accuracy": _compute_accuracy(predict_tags(1))}
    sizes = range(1, MAX_CHUNK_WORDS + 1)
    return {f"F1 at k={size}": _compute_f1(predict_tags(size), size) for size in sizes}


def _compute_accuracy(predictions: list[tuple[TreebankSentence, list[str]]]) -> float:
    """Score each treebank token by the predicted tag of the last word that it overlaps."""
    is_correct = []
    for sentence, tags in predictions:
        word_starts = [start for start, _ in find_word_spans(sentence.text)]
        for token in sentence.constituents:
            is_correct.append(tags[bisect_left(word_starts, token.end) - 1] == token.label)
    return 100 * sum(is_correct) / len(is_correct)


def _compute_f1(
    predictions: list[tuple[TreebankSentence, list[str]]], max_chunk_size: int
) -> float:
    """A predicted chunk is correct if its start, size and label match a gold chunk's."""
    correct_count = chunk_count = 0
    for sentence, tags in predictions:
        gold_tags = extract_chunk_tags(sentence, max_chunk_size)
        for predicted, gold in zip(tags, gold_tags, strict=True):
            correct_count += predicted == gold != INSIDE_TAG
            chunk_count += (predicted != INSIDE_TAG) + (gold != INSIDE_TAG)
    return 200 * correct_count / chunk_count
