"""The alignment pipeline: encode the corpus, train by EM, and symmetrize the links."""

from collections.abc import Iterable, Sequence

from wlac.align.bitext import EncodedSide, build_bitext, encode_side
from wlac.align.config import AlignerConfig, AlignmentModel
from wlac.align.em import IBM1_INIT_ITERATIONS, train_alignment_model
from wlac.align.phrases import chunk_phrases, expand_chunk_links
from wlac.align.symmetrization import CorpusAlignment, symmetrize_links

TokenizedLines = Iterable[Sequence[str]]


def align_corpus(
    sources: TokenizedLines, targets: TokenizedLines, config: AlignerConfig
) -> tuple[CorpusAlignment, int]:
    """Return the alignment and the number of EM iterations of the final model."""
    source = encode_side(sources, config.stem_length)
    target = encode_side(targets, config.stem_length)
    return align_encoded_corpus(source, target, config)


def align_encoded_corpus(
    source: EncodedSide, target: EncodedSide, config: AlignerConfig
) -> tuple[CorpusAlignment, int]:
    """Like `align_corpus`, for the results of `encode_side`."""
    word_bitext = build_bitext(source, target)
    if config.max_phrase_words == 1:
        result = train_alignment_model(word_bitext, config)
        alignment = symmetrize_links(word_bitext, result.link_flags, config.symmetrization)
        return alignment, result.iteration_count

    source_chunks, source_starts = chunk_phrases(source, config.max_phrase_words)
    target_chunks, target_starts = chunk_phrases(target, config.max_phrase_words)
    chunk_bitext = build_bitext(source_chunks, target_chunks)
    result = train_alignment_model(chunk_bitext, config)
    chunk_alignment = symmetrize_links(chunk_bitext, result.link_flags, config.symmetrization)
    ibm1_config = AlignerConfig(AlignmentModel.IBM1, max_iterations=IBM1_INIT_ITERATIONS)
    word_table = train_alignment_model(word_bitext, ibm1_config).translation_table
    alignment = expand_chunk_links(
        chunk_alignment, chunk_bitext, (source_starts, target_starts), word_bitext, word_table
    )
    return alignment, result.iteration_count
