"""The text files of an imported `masked` model: its settings and its two vocabularies."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError

from wlac.errors import WlacError, format_validation_error
from wlac.formats.files import normalize_corpus_text, read_lines

IMPORT_CONFIG_FILENAME = "masked.json"


class ImportConfig(BaseModel, frozen=True, extra="forbid"):
    """What the tensors' shapes do not show. The first four are `torch.nn.Transformer`'s."""

    nhead: PositiveInt
    norm_first: bool = False
    activation: Literal["relu", "gelu"] = "relu"
    layer_norm_eps: PositiveFloat = 1e-5
    scale_embedding: bool
    positions: Literal["interleaved", "concatenated", "table"]
    sigmoid: bool = False
    energy_weight: float = Field(1.0, ge=0, le=1)
    unk: str = "<unk>"
    mask: str = "<mask>"
    source_bos: str | None = None
    source_eos: str | None = None
    target_bos: str | None = None
    target_eos: str | None = None
    names: dict[str, str] = {}
    """Maps a module or tensor of the documented layout to its name in the files."""

    @classmethod
    def read(cls, directory: Path) -> Self:
        path = directory / IMPORT_CONFIG_FILENAME
        try:
            return cls.model_validate_json("\n".join(read_lines(path)))
        except ValidationError as error:
            raise WlacError(f"{path}: {format_validation_error(error)}") from error


class VocabularyFile:
    """One token a line in id order, optionally followed by its count."""

    def __init__(self, path: Path) -> None:
        self.path = path
        rows = [line.split() for line in read_lines(path)]
        while rows and not rows[-1]:
            rows.pop()
        self.tokens = [normalize_corpus_text(row[0]) if row else "" for row in rows]
        self.ids = {token: index for index, token in reversed(list(enumerate(self.tokens)))}
        # Without counts, assume Zipf's law. They affect no score, only the lexicon.
        self.counts = [
            max(int(row[1]), 1) if row[1:] and row[1].isdecimal() else len(rows) // rank
            for rank, row in enumerate(rows, 1)
        ]

    def get_special_ids(self, config: ImportConfig, *fields: str) -> list[int]:
        """Return the id of the token in each of `config`'s `fields`; that of `unk` for None."""
        tokens = [getattr(config, field) or config.unk for field in fields]
        for field, token in zip(fields, tokens, strict=True):
            if token not in self.ids:
                raise WlacError(
                    f"{self.path} has no line {token}; set `{field}` in {IMPORT_CONFIG_FILENAME}"
                )
        return [self.ids[token] for token in tokens]

    def get_ordinary_ids(self, special_ids: list[int]) -> dict[str, int]:
        """Return the ids by token in id order, without blank, repeated and special tokens."""
        ids = sorted(set(self.ids.values()).difference(special_ids))
        return {self.tokens[index]: index for index in ids if self.tokens[index]}
