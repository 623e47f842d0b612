"""Word-completion benchmarks in GWLAN's JSON Lines format."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ValidationError

from wlac.corpus.parallel import Segment
from wlac.errors import WlacError, format_validation_error
from wlac.formats.files import normalize_corpus_text, read_lines

ContextType = Literal[
    "zero_context", "prefix", "suffix", "bi_context", "prefix_decoding", "post_editing"
]
NormalizedText = Annotated[str, AfterValidator(normalize_corpus_text)]


class BenchmarkSample(BaseModel, frozen=True):
    src: NormalizedText
    context_type: ContextType
    left_context: NormalizedText = ""
    right_context: NormalizedText = ""
    typed_seq: NormalizedText
    target: NormalizedText

    @property
    def gap(self) -> bool:
        """Whether words may be missing between the contexts and the target word."""
        return self.context_type not in ("prefix_decoding", "post_editing")

    @property
    def segment(self) -> Segment:
        """The source, and the known part of its translation."""
        return Segment(self.src, f"{self.left_context} {self.target} {self.right_context}")


def is_benchmark(path: Path) -> bool:
    return not {".jsonl", ".json"}.isdisjoint(suffix.lower() for suffix in path.suffixes)


def read_benchmark(path: Path) -> list[BenchmarkSample]:
    samples = []
    for line_number, line in enumerate(read_lines(path), 1):
        try:
            if line:
                samples.append(BenchmarkSample.model_validate_json(line))
        except ValidationError as error:
            cause = format_validation_error(error)
            raise WlacError(f"{path}, line {line_number}: {cause}") from error
    if not samples:
        raise WlacError(f"{path} contains no samples")
    return samples


def select_first_samples(
    samples: Sequence[BenchmarkSample], count: int | None
) -> list[BenchmarkSample]:
    """Return `count` samples: the first of each context type, in equal shares."""
    by_context: dict[str, list[BenchmarkSample]] = defaultdict(list)
    for sample in samples:
        by_context[sample.context_type].append(sample)
    return [sample for sample in chain(*zip_longest(*by_context.values())) if sample][:count]
