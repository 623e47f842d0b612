"""`wlac align`."""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wlac.align.config import AlignerConfig, AlignmentModel, Symmetrization
from wlac.corpus.gold_alignments import compute_alignment_metrics, read_gold_alignments
from wlac.corpus.parallel import count_parallel_lines
from wlac.errors import WlacError
from wlac.formats.files import read_lines
from wlac.progress import console


def align_files(
    source: Annotated[Path, Argument(help="Tokenized source text, one segment per line.")],
    target: Annotated[Path, Argument(help="Tokenized target text, parallel to SOURCE.")],
    gold: Annotated[
        Path | None, Option(help="Print precision, recall and AER against this gold alignment.")
    ] = None,
    train: Annotated[
        tuple[Path, Path] | None,
        Option(help="Additional source and target files, for training only."),
    ] = None,
    model: Annotated[
        AlignmentModel, Option(help="IBM Model 1 or 2, or an HMM.")
    ] = AlignerConfig.model,
    neighbours: Annotated[
        bool, Option(help="For models 1 and 2: smooth each link with its diagonal neighbor.")
    ] = False,
    beam: Annotated[
        int, Option(min=0, max=9, help="For model 2: beam width, in previous links.")
    ] = 0,
    phrases: Annotated[int, Option(min=1, max=6, help="Maximum words per phrase.")] = 1,
    agreement: Annotated[
        bool, Option(help="Train both directions jointly, by agreement.")
    ] = AlignerConfig.agreement,
    combine: Annotated[
        Symmetrization, Option(help="How to symmetrize the two directions.")
    ] = AlignerConfig.symmetrization,
    stem: Annotated[
        int, Option(min=0, help="Truncate words to this many characters; 0 disables it.")
    ] = AlignerConfig.stem_length,
    iterations: Annotated[
        int, Option(min=1, help="Maximum EM iterations.")
    ] = AlignerConfig.max_iterations,
) -> None:
    """Print the word alignment of each line pair as zero-based i-j links."""
    from wlac.align.aligner import align_encoded_corpus
    from wlac.align.bitext import MAX_LINE_WORDS, encode_side

    if (beam and model is not AlignmentModel.IBM2) or (neighbours and model is AlignmentModel.HMM):
        raise WlacError("--beam needs --model 2, and --neighbours needs --model 1 or 2")
    line_count = count_parallel_lines(source, target)
    training_line_count = count_parallel_lines(*train) if train else 0
    if not line_count:
        raise WlacError(f"{source} and {target} are empty")

    line_lengths: tuple[list[int], list[int]] = [], []

    def iter_tokenized_lines(side: int) -> Iterator[list[str]]:
        """Yield the lines to align, recording their lengths, and then the --train lines."""
        for line in islice(read_lines((source, target)[side]), line_count):
            word_tokens = _split_word_tokens(line)
            line_lengths[side].append(len(word_tokens))
            yield word_tokens
        if train:
            yield from map(_split_word_tokens, islice(read_lines(train[side]), training_line_count))

    encoded_source = encode_side(iter_tokenized_lines(0), stem)
    encoded_target = encode_side(iter_tokenized_lines(1), stem)
    gold_alignments = (
        read_gold_alignments(gold, list(zip(*line_lengths, strict=True))) if gold else None
    )
    config = AlignerConfig(model, neighbours, beam, phrases, agreement, combine, stem, iterations)
    alignment, iteration_count = align_encoded_corpus(encoded_source, encoded_target, config)
    alignment = alignment._replace(line_count=line_count)
    sys.stdout.writelines(alignment.format_pharaoh())
    skipped_count = sum(length > MAX_LINE_WORDS for length in map(max, *line_lengths, strict=True))
    if skipped_count:
        console.print(f"{skipped_count} lines of over {MAX_LINE_WORDS} words have no links")
    summary = f"{iteration_count} iterations"
    if gold_alignments:
        metrics = compute_alignment_metrics(map(set, alignment.iter_line_links()), gold_alignments)
        summary += f": {metrics}"
    console.print(summary)


def _split_word_tokens(line: str) -> list[str]:
    """Split `line` at spaces and tabs only, so that a no-break space stays inside its token."""
    return list(filter(None, line.replace("\t", " ").split(" ")))
