"""Gold word alignments, and the precision, recall and alignment error rate of predicted links."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import regex

from wlac.formats.files import InvalidFileError, read_lines

LinkSet = set[tuple[int, int]]


class GoldAlignment(NamedTuple):
    sure: LinkSet
    possible: LinkSet
    """A superset of `sure`."""


class AlignmentMetrics(NamedTuple):
    """All values are percentages."""

    precision: float
    recall: float
    aer: float

    def __str__(self) -> str:
        return f"precision {self.precision:.2f}, recall {self.recall:.2f}, AER {self.aer:.2f}"


def read_gold_alignments(path: Path, lengths: Sequence[tuple[int, int]]) -> list[GoldAlignment]:
    """Parse one alignment per line: `i-j` is a sure link, and `i?j` or `ipj` a possible link.

    `lengths` has the source and target word counts of each line.
    """
    lines = list(read_lines(path))
    if any(map(any, lengths[len(lines) :])) or any(lines[len(lengths) :]):
        raise InvalidFileError(f"{path} has {len(lines)} lines, but the corpus has {len(lengths)}")
    padded_lines = zip(lines + [""] * len(lengths), lengths, strict=False)
    alignments = []
    for line_number, (line, (source_length, target_length)) in enumerate(padded_lines, 1):
        gold = GoldAlignment(set(), set())
        for field in line.split():
            if not (match := regex.fullmatch(r"([0-9]{1,6})([-?pP])([0-9]{1,6})", field)):
                raise InvalidFileError(
                    f"{path}, line {line_number}: {field[:20]} is not a link such as 0-1 or 0?1"
                )
            link = int(match[1]), int(match[3])
            if link[0] >= source_length or link[1] >= target_length:
                raise InvalidFileError(
                    f"{path}, line {line_number}: {field} is out of range for {source_length} "
                    f"source and {target_length} target words (indices start at 0)"
                )
            gold.possible.add(link)
            if match[2] == "-":
                gold.sure.add(link)
        alignments.append(gold)
    return alignments


def compute_alignment_metrics(
    predictions: Iterable[LinkSet], gold_alignments: Sequence[GoldAlignment]
) -> AlignmentMetrics:
    predicted_count = sure_count = sure_hits = possible_hits = 0
    for predicted, gold in zip(predictions, gold_alignments, strict=True):
        predicted_count += len(predicted)
        sure_count += len(gold.sure)
        sure_hits += len(predicted & gold.sure)
        possible_hits += len(predicted & gold.possible)
    error_rate = 1 - (sure_hits + possible_hits) / max(predicted_count + sure_count, 1)
    return AlignmentMetrics(
        precision=100 * possible_hits / max(predicted_count, 1),
        recall=100 * sure_hits / max(sure_count, 1),
        aer=100 * error_rate,
    )
