"""Loaders of the translation systems that the interactive evaluation compares."""

from collections.abc import Callable, Sequence
from functools import partial

from wlac.corpus.parallel import Segment
from wlac.evaluation.interactive import (
    TranslateFunction,
    TranslationSystem,
    build_system,
    build_translate_function,
)
from wlac.runtime.bundle import Bundle
from wlac.runtime.options import RuntimeOptions
from wlac.syntax.config import RetaggingMode, TaggerKind
from wlac.syntax.greedy_search import TaggedGreedySearch, TaggingState
from wlac.syntax.model_loader import get_tagger_kinds, load_model_with_chunker, load_tagger


def build_system_loaders(
    bundle: Bundle, options: RuntimeOptions, modes: Sequence[RetaggingMode]
) -> dict[str, Callable[[], TranslationSystem]]:
    """Return loaders by system name: one, or one per retagging mode if `bundle` has a supertagger.

    Each call of a loader loads the model again, so every system starts with empty caches.
    """
    manifest, tagger_kinds = bundle.manifest, get_tagger_kinds(bundle)
    name = manifest.name + f" with {' and '.join(tagger_kinds)}" * bool(tagger_kinds)
    if TaggerKind.SUPERTAGGER in tagger_kinds:
        return {
            f"{name}, {mode}": partial(load_tagged_system, bundle, options, mode) for mode in modes
        }
    return {name: lambda: build_system(load_model_with_chunker(bundle, options).engine)}


def load_tagged_system(
    bundle: Bundle, options: RuntimeOptions, retagging: RetaggingMode
) -> TranslationSystem:
    model = load_model_with_chunker(bundle, options)
    supertagger = load_tagger(model, TaggerKind.SUPERTAGGER)

    def build_tagged_function(segment: Segment) -> TranslateFunction:
        reference = model.engine.normalizer.normalize_target(*segment)
        state = TaggingState(supertagger, retagging, reference)
        return build_translate_function(model.engine, partial(TaggedGreedySearch, state))

    return build_tagged_function
