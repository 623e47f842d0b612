"""Fine-tuning a backbone on segments that its taggers label one batch at a time."""

from collections.abc import Sequence

from wlac.arrays import IntArray
from wlac.corpus.parallel import Segment
from wlac.models.distributed import DistributedContext
from wlac.models.guided.fine_tuning import FineTuningExample, FineTuningTask
from wlac.models.syntax.checkpoint import SyntaxCheckpoint
from wlac.syntax.config import TaggerKind
from wlac.syntax.tagging import MAX_TAGGED_DEPTH, TagEncoder


class TaggedFineTuningTask(FineTuningTask):
    """For the same `seed`, its batches hold the same segments as those of `FineTuningTask`."""

    def __init__(
        self,
        checkpoint: SyntaxCheckpoint,
        output_ids: IntArray,
        segments: Sequence[Segment],
        validation_segments: Sequence[Segment],
        seed: int,
        distributed: DistributedContext,
    ) -> None:
        super().__init__(checkpoint, output_ids, segments, validation_segments, seed)
        self._taggers: dict[TaggerKind, TagEncoder] = {}
        for kind, tagger in checkpoint.taggers.items():
            first_tag_id = checkpoint.get_tag_token_ids(kind).start
            self._taggers[kind] = TagEncoder(tagger.build_tagger(distributed), first_tag_id)
        if TaggerKind.CHUNKER in self._taggers:
            self.translator.encoder.requires_grad_(True)

    def prepare_batch(self, batch: list[FineTuningExample]) -> list[FineTuningExample]:
        tokenizer = self.tokenizer
        segments, sources, targets = map(list, zip(*batch, strict=True))
        if chunker := self._taggers.get(TaggerKind.CHUNKER):
            sources = chunker.encode_sources([segment.source for segment in segments], tokenizer)
        if supertagger := self._taggers.get(TaggerKind.SUPERTAGGER):
            texts = [segment.target for segment in segments]
            targets = [
                [tokenizer.decoder_start_id, *token_ids, tokenizer.target.eos_id][:MAX_TAGGED_DEPTH]
                for token_ids in supertagger.encode(texts, tokenizer.target)
            ]
        return list(map(FineTuningExample, segments, sources, targets, strict=True))
