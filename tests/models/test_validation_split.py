"""The split of a `masked` model's corpus into validation and training pairs."""

import pytest

from wlac.corpus.encoded import EncodedCorpus, encode_corpus
from wlac.corpus.parallel import Segment
from wlac.errors import WlacError
from wlac.models.masked.samples import split_pairs
from wlac.text.languages import LanguagePair


def split_sources(directory, sources):
    segments = (Segment(source, f"target {index}") for index, source in enumerate(sources))
    encode_corpus(segments, LanguagePair("en", "de"), directory)
    splits = split_pairs(EncodedCorpus(directory))
    return [[sources[index] for index in split] for split in splits]


@pytest.mark.parametrize("repeat_count", [1, 3])
def test_no_held_out_source_is_trained_on(tmp_path, repeat_count):
    sources = [f"step {index}" for index in range(100)] * repeat_count
    validation, training = split_sources(tmp_path, sources)
    assert len(validation) == len(set(validation)) == 10
    assert sorted(training) == sorted(source for source in sources if source not in validation)


@pytest.mark.parametrize("source_count", [0, 5])
def test_too_few_distinct_sources_are_rejected(tmp_path, source_count):
    with pytest.raises(WlacError, match=f"has {source_count} distinct usable sources"):
        split_sources(tmp_path, [f"step {index}" for index in range(source_count)] * 10)
