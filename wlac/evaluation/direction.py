"""Detects evaluation data whose languages are swapped, from the target language's lexicon."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from statistics import fmean

from wlac.corpus.parallel import Segment
from wlac.decoding.lexicon import Lexicon
from wlac.errors import WlacError
from wlac.text.languages import LanguagePair
from wlac.text.words import UNSPACED_CHARACTER, WORD

MAX_CHECKED_SEGMENTS = 500
MIN_WORD_COUNT = 30
"""With fewer words on a side, the mean frequency is noise."""
MIN_ZIPF_DIFFERENCE = 0.3


def check_direction(
    path: Path, segments: Iterable[Segment], pair: LanguagePair, lexicon: Lexicon
) -> None:
    """Raise `WlacError` if the sources' words are more frequent in `lexicon` than the targets'."""
    segments = list(islice(segments, MAX_CHECKED_SEGMENTS))
    source_words = _split_words(" ".join(segment.source for segment in segments))
    target_words = _split_words(" ".join(segment.target for segment in segments))
    if min(len(source_words), len(target_words)) < MIN_WORD_COUNT:
        return
    source_zipf = fmean(lexicon.get_zipf_frequencies(source_words))
    target_zipf = fmean(lexicon.get_zipf_frequencies(target_words))
    if source_zipf > target_zipf + MIN_ZIPF_DIFFERENCE:
        raise WlacError(
            f"{path} is not {pair}: its sources look more like {pair.target} than its "
            "targets. Select the model of its direction with --pair or a bundle"
        )


def _split_words(text: str) -> list[str]:
    """Return the words of `text`. Each character of an unspaced script counts as one."""
    words: list[str] = WORD.findall(UNSPACED_CHARACTER.sub(r" \g<0> ", text))
    return words
