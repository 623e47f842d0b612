"""SentencePiece tokenizers, with the token texts that the word search needs."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import regex
from sentencepiece import SentencePieceProcessor

from wlac.text.languages import UNSPACED_LANGUAGES, LanguagePair

SPACE_MARKER = "▁"
UNKNOWN_CHARACTER = "ǂ"
"""Represents the unknown token in decoded text. Any caseless letter would work."""

_SCRIPT_SAMPLE_TOKENS = 1000
_CONTROL_TOKEN = regex.compile(r"</?s>|<pad>|>>.+<<")


def _get_script(character: str) -> str:
    return unicodedata.name(character, "").partition(" ")[0]


class Tokenizer:
    def __init__(
        self,
        model_proto: bytes,
        token_names: Sequence[str] | None = None,
        character_map: Mapping[str, str] | None = None,
    ) -> None:
        """`token_names` lists the tokens by id, for a network whose ids are not SentencePiece's.

        `character_map` is the normalization that the network's training text had before
        SentencePiece. It maps one character to one character, so that offsets do not change.
        """
        self.model_proto = model_proto
        self.token_names = token_names
        self.character_map = dict(character_map or {})
        self._translation_table = str.maketrans(self.character_map)
        self._processor = processor = SentencePieceProcessor(model_proto=model_proto)
        self._token_names = token_names or processor.id_to_piece(list(range(len(processor))))
        self.token_texts = [
            "" if _CONTROL_TOKEN.fullmatch(name) else name for name in self._token_names
        ]
        """The text of each token by id; empty for control tokens."""
        self._token_to_id = {
            text: token_id for token_id, text in enumerate(self.token_texts) if text
        }
        self.eos_id = self._token_names.index("</s>")
        self.unknown_id = self._token_to_id.pop("<unk>")
        self.alphabet = frozenset(text for text in self.token_texts if len(text) == 1)
        self.token_texts[self.unknown_id] = UNKNOWN_CHARACTER
        # Not from `alphabet`: Marian's has the letters of both languages, and T5's of many scripts.
        frequent_ids = list(range(min(len(processor), _SCRIPT_SAMPLE_TOKENS)))
        letters = filter(str.isalpha, "".join(processor.id_to_piece(frequent_ids)))
        self._script = Counter(map(_get_script, letters)).most_common(1)[0][0]

    def compute_vocabulary_coverage(self) -> float:
        """Return the fraction of SentencePiece's tokens that the network has an id for."""
        names = self._processor.id_to_piece(list(range(len(self._processor))))
        return sum(name in self._token_to_id for name in names) / len(names)

    def pad_vocabulary(self, size: int) -> Tokenizer:
        """Return a copy that is padded to `size` tokens with empty ones."""
        padding = [""] * (size - len(self._token_names))
        return Tokenizer(self.model_proto, [*self._token_names, *padding], self.character_map)

    def tokenize(self, text: str, *, word_internal: bool = False) -> list[str]:
        """Split `text` into tokens, word by word. `word_internal` text has no leading space."""
        # SentencePiece always adds a leading space, so prepend an unknown character to absorb it.
        tokens: list[str] = self._processor.encode(
            UNKNOWN_CHARACTER * word_internal + self._map_characters(text), out_type=str
        )
        if word_internal:
            # A run of unknown characters is one token, which may include the start of `text`.
            index = next(index for index, token in enumerate(tokens) if UNKNOWN_CHARACTER in token)
            remainder = tokens[index].partition(UNKNOWN_CHARACTER)[2]
            tokens = list(filter(None, [remainder, *tokens[index + 1 :]]))
        return tokens

    def encode(self, text: str, *, word_internal: bool = False) -> list[int]:
        return [
            self._token_to_id.get(token, self.unknown_id)
            for token in self.tokenize(text, word_internal=word_internal)
        ]

    def score_text(self, text: str) -> float:
        """Return the log-probability of `text` under SentencePiece's unigram model."""
        return float(sum(map(self._processor.get_score, self._processor.encode(text))))

    def compute_token_spans(self, text: str) -> list[tuple[int, int]]:
        """Return the span in `text` of each token of `encode(text)`."""
        encoding = self._processor.encode(self._map_characters(text), out_type="offset_mapping")
        return list(encoding["offsets"])

    def decode(self, token_ids: Iterable[int]) -> str:
        text = "".join(self.token_texts[token_id] for token_id in token_ids)
        return text.replace(SPACE_MARKER, " ")

    def resolve_unknown_character(self, typed_character: str) -> str | None:
        """Return the character that the unknown token represents for `typed_character`, if any.

        In t5-small that is `Ö` for both `Ö` and `ö`. Characters of other scripts give None, since
        the model has no words in them.
        """
        for character in (typed_character, typed_character.upper()):
            if (
                len(character) == 1
                and character not in self.alphabet
                and _get_script(character) == self._script
            ):
                return character
        return None

    def _map_characters(self, text: str) -> str:
        return text.translate(self._translation_table) if self._translation_table else text


class PairTokenizer(NamedTuple):
    """A translation model's tokenizers and special tokens for one language pair."""

    source: Tokenizer
    target: Tokenizer
    prompt_ids: list[int]
    """The source prefix that selects the pair's target language."""
    decoder_start_id: int
    pair: LanguagePair

    @property
    def unspaced_language(self) -> bool:
        """Whether the target is written without spaces between its words."""
        return self.pair.target in UNSPACED_LANGUAGES

    def encode_source(self, text: str, max_tokens: int) -> list[int]:
        return self.add_special_tokens(self.source.encode(text), max_tokens)

    def add_special_tokens(self, source_ids: list[int], max_tokens: int) -> list[int]:
        """Add the prompt and EOS, truncating `source_ids` to fit `max_tokens` in total."""
        return [*(self.prompt_ids + source_ids)[: max_tokens - 1], self.source.eos_id]
