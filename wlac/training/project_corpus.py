"""A project's translation memory as a training corpus."""

from collections.abc import Iterator

from wlac.corpus.loader import SegmentSource
from wlac.formats.entries import MemoryUnit
from wlac.projects.repository import ProjectRepository
from wlac.text.languages import LanguagePair


class ProjectCorpus(SegmentSource):
    def __init__(self, repository: ProjectRepository, name: str, pair: LanguagePair) -> None:
        self._repository, self._name, self._pair = repository, name, pair
        counts = {counts.pair: counts.segments for counts in repository.count_entries(name)}
        self.segment_count = counts.get(str(pair), 0)
        # Not the count: a resumed run reads its own copy, while translators confirm more.
        self.fingerprints = [("project", name)]

    def iter_units(self) -> Iterator[MemoryUnit]:
        return self._repository.iter_segments(self._name, self._pair)
