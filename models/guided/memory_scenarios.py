"""Samples the memories that the memory head trains on: large, small, unrelated and synthetic."""

from collections.abc import Callable, Collection, Iterator, Sequence
from random import Random
from typing import NamedTuple, Protocol

from wlac.corpus.parallel import Segment
from wlac.models.guided.synthetic_matches import SyntheticMatchSampler, WordLink
from wlac.projects.fuzzy_search import select_close_matches

SCENARIO_WEIGHTS = {"corpus": 38, "job": 35, "few": 6, "repeated": 2, "unrelated": 19}
"""The frequency of each memory for a segment: its corpus, its job, only its closest matches, those
and the segment itself, or another job or corpus."""
SYNTHETIC_EXAMPLE_FRACTION = 0.3
"""The fraction of segments that also get a synthetic match: among others, and alone."""
FEW_MATCH_COUNTS = (1, 1, 2, 3, 6)
OTHER_MATCH_COUNTS = (0, 0, 2, 8, 48)
STATE_PROBABILITY = 0.75
"""The probability that every segment of a job has decoder states. Close matches always do."""


class SearchableMemory(Protocol):
    def find_fuzzy_matches(self, plain_source: str) -> tuple[Segment, ...]: ...

    def find_distant_matches(self, plain_source: str) -> tuple[Segment, ...]: ...


class TrainingCorpus(NamedTuple):
    job: Sequence[Segment]
    """The plain-text segments to predict: a contiguous part of the corpus."""
    job_memory: SearchableMemory
    corpus_memory: SearchableMemory


class MemoryScenario(NamedTuple):
    name: str
    matches: tuple[Segment, ...]
    decoded_matches: Collection[Segment] = ()
    """The `matches` that have states."""
    distant_matches: tuple[Segment, ...] = ()


def sample_scenarios(
    corpora: Sequence[TrainingCorpus], align_words: Callable[[Segment], Sequence[WordLink]]
) -> Iterator[tuple[Segment, list[MemoryScenario]]]:
    """Yield each segment of each job with its scenarios."""
    random = Random(0)
    sampler = SyntheticMatchSampler(random)
    job_segments = {segment for corpus in corpora for segment in corpus.job}
    for corpus in corpora:
        other_corpora = [other for other in corpora if other is not corpus] or [corpus]
        for segment in corpus.job:
            (name,) = random.choices(list(SCENARIO_WEIGHTS), list(SCENARIO_WEIGHTS.values()))
            memory = corpus.job_memory if name == "job" else corpus.corpus_memory
            if name == "unrelated":
                other = random.choice(other_corpora)
                memory = random.choice([other.job_memory, other.corpus_memory])
            matches = tuple(
                match for match in memory.find_fuzzy_matches(segment.source) if match != segment
            )
            match_sets = {name: (segment, *matches) if name == "repeated" else matches}
            if name == "few" or (name == "repeated" and random.random() < 0.5):
                match_sets[name] = match_sets[name][: random.choice(FEW_MATCH_COUNTS)]
            scenarios = []
            if random.random() < SYNTHETIC_EXAMPLE_FRACTION and (
                match := sampler.sample_match(segment, align_words(segment))
            ):
                match_sets["synthetic"] = (match, *matches[: random.choice(OTHER_MATCH_COUNTS)])
                scenarios.append(MemoryScenario("synthetic", (match,), [match]))
            for name, matches in match_sets.items():
                scenario = MemoryScenario(
                    name, matches, select_close_matches(segment.source, matches)
                )
                if random.random() < STATE_PROBABILITY:
                    distant_matches = (
                        memory.find_distant_matches(segment.source)
                        if name in ("job", "unrelated")
                        else ()
                    )
                    scenario = scenario._replace(
                        decoded_matches=job_segments.intersection(matches).union(
                            scenario.decoded_matches
                        ),
                        distant_matches=tuple(
                            match
                            for match in distant_matches
                            if match in job_segments and match != segment
                        ),
                    )
                scenarios += [scenario] if matches else []
            yield segment, scenarios
