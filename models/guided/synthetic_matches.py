"""Matches that differ from a segment by one aligned word, or by the order of two.

Real memories have too few of these to teach the head to leave a match where its source differs.
"""

from collections.abc import Sequence
from random import Random

from wlac.corpus.parallel import Segment
from wlac.text.offsets import Span

MIN_WORD_CHARACTERS = 3
EDIT_WEIGHTS = {"substitute": 3, "delete": 1, "insert": 1}
SWAP_PROBABILITY = 0.15

type WordLink = tuple[Span, Span]


class SyntheticMatchSampler:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._word_pairs: list[Segment] = []  # of the segments so far

    def sample_match(self, segment: Segment, links: Sequence[WordLink]) -> Segment | None:
        """Edit both words of one of `links`. Return None if no link is suitable."""
        if not (links := _select_word_links(segment, links)):
            return None
        link, (source_span, target_span) = self._random.choices(links, k=2)
        other_words = self._random.choice(self._word_pairs) if self._word_pairs else None
        self._word_pairs.append(
            Segment(segment.source[slice(*source_span)], segment.target[slice(*target_span)])
        )
        if len(links) > 1 and self._random.random() < SWAP_PROBABILITY:
            return _swap_words(segment, self._random.sample(links, 2))
        return other_words and _edit_words(segment, link, other_words, self._random)


def _select_word_links(segment: Segment, links: Sequence[WordLink]) -> list[WordLink]:
    """Return the one-to-one `links` between words of letters."""
    spans = [span for link in links for span in enumerate(link)]
    return [
        link
        for link in links
        if all(
            spans.count((side, (start, end))) == 1
            and end - start >= MIN_WORD_CHARACTERS
            and segment[side][start:end].isalpha()
            for side, (start, end) in enumerate(link)
        )
    ]


def _swap_words(segment: Segment, links: Sequence[WordLink]) -> Segment:
    texts = []
    for text, spans in zip(segment, zip(*links, strict=True), strict=True):
        first, second = (slice(*span) for span in sorted(spans))
        middle = text[first.stop : second.start]
        texts.append(
            text[: first.start] + text[second] + middle + text[first] + text[second.stop :]
        )
    return Segment(*texts)


def _edit_words(segment: Segment, link: WordLink, other_words: Segment, random: Random) -> Segment:
    """Replace the words of `link` with `other_words`, delete them, or insert those before them."""
    (edit,) = random.choices(list(EDIT_WEIGHTS), list(EDIT_WEIGHTS.values()))
    texts = []
    for text, (start, end), word in zip(segment, link, other_words, strict=True):
        replacement = {"substitute": word, "delete": "", "insert": f"{word} {text[start:end]}"}
        texts.append(" ".join((text[:start] + replacement[edit] + text[end:]).split()))
    return Segment(*texts)
