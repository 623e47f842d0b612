"""Tagger kinds, the syntax modes that combine them, and the retagging modes."""

from enum import StrEnum

from wlac.text.languages import LanguagePair


class TaggerKind(StrEnum):
    CHUNKER = "chunker"
    SUPERTAGGER = "supertagger"

    def get_language(self, pair: LanguagePair) -> str:
        return pair.source if self is TaggerKind.CHUNKER else pair.target


class SyntaxMode(StrEnum):
    SOURCE = "source"
    TARGET = "target"
    FULL = "full"

    @property
    def tagger_kinds(self) -> list[TaggerKind]:
        kinds_by_mode = {
            SyntaxMode.SOURCE: [TaggerKind.CHUNKER],
            SyntaxMode.TARGET: [TaggerKind.SUPERTAGGER],
        }
        return kinds_by_mode.get(self, list(TaggerKind))


class RetaggingMode(StrEnum):
    """The source of a corrected prefix's tags: the supertagger, the decoder or the reference."""

    ONFLY = "OnflyCCG"
    PRED = "PredCCG"
    GT = "GT"
