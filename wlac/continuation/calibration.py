"""Calibration of decoded text: the probability of each step, given that those before it are right.

A step is a word, a punctuation mark, a tag or a space. A model is far surer of its own
wording than of a translator's, so each kind of step has a logistic regression on the model's
probability. No feature identifies a word, so one set of weights serves every bundle.
`wlac train-calibration` writes `calibration.json`.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, cast

import regex

from wlac.continuation.greedy_search import ScoredText
from wlac.decoding.lexicon import Lexicon
from wlac.text.inline import iter_inline_elements
from wlac.text.words import UNSPACED_CHARACTER, WORD

WEIGHTS_PATH = Path(__file__).with_name("calibration.json")
MAX_LOGIT = 7.0
TAG_PROBABILITY = 0.9
"""Tags are placed by cross-attention, so the model gives them no probability."""

_STEP_PATTERN = regex.compile(
    rf"(?P<tag>\0+)|(?P<word>\x01+|{UNSPACED_CHARACTER.pattern}|{WORD.pattern})"
    r"|(?P<space>\s+)|(?P<mark>.)"
)
"""Matches text in which tags are masked with U+0000, and placeholders with U+0001."""
_MASK_BY_ELEMENT_KIND = {"placeholder": "\x01", "entity": "\x01"}

type StepKind = Literal["first_word", "word", "mark", "tag", "space", "phrase"]
type Features = Mapping[str, float]


class Step(NamedTuple):
    kind: StepKind
    text: str
    features: Features
    probability: float


@dataclass(frozen=True)
class Calibrator:
    weights: Mapping[str, Features]
    """By step kind and feature name. `bias` is the intercept."""

    def build_step(self, kind: StepKind, text: str, features: Features) -> Step:
        if kind == "tag":
            return Step(kind, text, features, TAG_PROBABILITY)
        weights = self.weights[kind]
        logit = weights["bias"] + sum(
            weights.get(name, 0.0) * value for name, value in features.items()
        )
        return Step(kind, text, features, 1 / (1 + math.exp(-logit)))

    def join_steps(self, steps: Sequence[Step]) -> Step:
        """Return `steps` as one step of kind `phrase` if they have several words.

        The product of their probabilities is too low for a long phrase, so it is calibrated again.
        """
        text, probability = (
            "".join(step.text for step in steps),
            math.prod(step.probability for step in steps),
        )
        word_count = sum(step.kind in ("first_word", "word") and bool(step.text) for step in steps)
        if word_count < 2:
            return Step("word", text, {}, probability)
        features = {
            "logit": compute_logit(probability),
            "first_logit": compute_logit(steps[0].probability),
            "log_word_count": math.log(word_count),
        }
        return self.build_step("phrase", text, features)

    def calibrate_text(self, output: ScoredText, source: str, lexicon: Lexicon) -> ScoredText:
        """Return `output` with each step's calibrated log-probability at its last character."""
        log_probabilities: list[float] = []
        for step in self.split_steps(output, source, lexicon):
            log_probabilities += [*[0.0] * (len(step.text) - 1), math.log(step.probability)]
        return ScoredText(output.text, tuple(log_probabilities))

    def split_steps(
        self,
        output: ScoredText,
        source: str,
        lexicon: Lexicon,
        previous_probability: float = 0.5,
        *,
        follows_accept: bool = False,
    ) -> list[Step]:
        """Split `output`, a part of the translation of the raw `source`, into calibrated steps.

        `previous_probability` is that of the step before `output`. `follows_accept` means that the
        translator has just accepted a word but no space, so a longer phrase was probably wrong.
        """
        spans = list(_iterate_step_spans(output, source))
        texts = [output.text[start:end] for _, start, end in spans]
        frequencies = lexicon.get_zipf_frequencies(texts)
        steps: list[Step] = []
        for (kind, start, end), text, frequency in zip(spans, texts, frequencies, strict=True):
            probability = math.exp(sum(output.log_probabilities[start:end]))
            logit = compute_logit(probability)
            features = {
                "logit": logit,
                "negative_logit": min(logit, 0.0),
                "previous_logit": compute_logit(previous_probability),
                "log_index": math.log1p(len(steps)),
                "follows_accept": follows_accept,
            }
            if kind == "word":
                features |= {
                    "log_length": math.log(len(text)),
                    "zipf_frequency": frequency / 3 - 1,
                    "in_source": len(text) > 2 and text in source,
                    "is_capitalized": text[0].isupper(),
                }
            elif kind == "space":
                features["follows_word"] = not start or output.text[start - 1].isalnum()
            elif kind == "mark":
                features |= {"is_comma": text == ",", "is_period": text == "."}
            steps.append(self.build_step(kind, text, features))
            if kind != "space":
                previous_probability = steps[-1].probability
        return steps


@cache
def load_calibrator() -> Calibrator:
    return Calibrator(json.loads(WEIGHTS_PATH.read_bytes()))


def compute_logit(probability: float) -> float:
    """Return the log-odds of `probability`, limited to ±`MAX_LOGIT`."""
    odds = max(probability, 1e-9) / max(1 - probability, 1e-9)
    return max(-MAX_LOGIT, min(math.log(odds), MAX_LOGIT))


def _iterate_step_spans(output: ScoredText, source: str) -> Iterator[tuple[StepKind, int, int]]:
    """Yield each step's kind, start and end. No step ends inside a token, such as `).`."""
    characters = list(output.text)
    for element in iter_inline_elements(output.text, source):
        mask = _MASK_BY_ELEMENT_KIND.get(element.kind, "\0")
        characters[element.start : element.end] = mask * len(element.text)
    masked_text, start = "".join(characters), 0
    for match in _STEP_PATTERN.finditer(masked_text):
        end = match.end()
        is_inside_token = (
            match.lastgroup in ("word", "mark")
            and not any(output.log_probabilities[match.start() : end])
            and masked_text[end : end + 1].strip("\0 ")
        )
        if not is_inside_token:
            yield cast("StepKind", match.lastgroup), start, end
            start = end
