"""Loading a syntax bundle and its taggers for evaluation."""

from collections.abc import Sequence

from wlac.arrays import FloatArray
from wlac.completion.model_loader import LoadedModel, load_model
from wlac.decoding.output_vocabulary import BundleVocabulary
from wlac.runtime.bundle import Bundle, SyntaxManifest
from wlac.runtime.options import RuntimeOptions
from wlac.syntax.config import TaggerKind
from wlac.syntax.tagging import TagEncoder, Tagger, TaggerInput


class _ChunkTaggedVocabulary(BundleVocabulary):
    def __init__(self, base: BundleVocabulary, chunker: TagEncoder) -> None:
        super().__init__(base.tokenizer, base.columns.token_ids)
        self._chunker = chunker

    def encode_source(self, text: str) -> list[int]:
        return self._chunker.encode_sources([text], self.tokenizer)[0]


def get_tagger_kinds(bundle: Bundle) -> list[TaggerKind]:
    manifest = bundle.manifest.model
    if not isinstance(manifest, SyntaxManifest):
        return []
    return [kind for kind in TaggerKind if kind in manifest.tags]


def load_model_with_chunker(bundle: Bundle, options: RuntimeOptions) -> LoadedModel:
    """Load a bundle of any family. If it has a chunker, sources are encoded with chunk tags."""
    model = load_model(bundle, options, for_serving=False)
    if TaggerKind.CHUNKER in get_tagger_kinds(bundle):
        tree_cache = model.engine.require_continuation().tree_cache
        chunker = load_tagger(model, TaggerKind.CHUNKER)
        tree_cache.vocabulary = _ChunkTaggedVocabulary(tree_cache.vocabulary, chunker)
    return model


def load_tagger(model: LoadedModel, kind: TaggerKind) -> TagEncoder:
    manifest, parts = model.manifest.model, model.parts
    assert isinstance(manifest, SyntaxManifest)
    session = parts.placement.create_session(parts.read_graph(kind))

    def score_inputs(inputs: Sequence[TaggerInput]) -> list[FloatArray]:
        return [session.run(None, tagger_input._asdict())[0] for tagger_input in inputs]

    first_tag_id, labels = manifest.tags[kind]
    return TagEncoder(Tagger(kind, labels, parts.load_tokenizer(kind), score_inputs), first_tag_id)
