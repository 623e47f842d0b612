"""Reads a T5's tokenizer from `spiece.model`, or converts `tokenizer.json` to SentencePiece."""

import base64
import json
from typing import Any, NamedTuple

from sentencepiece import sentencepiece_model_pb2

from wlac.errors import WlacError
from wlac.models.backbones.repository import ModelRepository
from wlac.text.tokenizer import SPACE_MARKER, Tokenizer

_ModelProto: Any = vars(sentencepiece_model_pb2)["ModelProto"]  # generated at import, so untyped
_Piece = _ModelProto.SentencePiece
_JSON_FILENAME = "tokenizer.json"
_RESERVED_TYPES = {"<pad>": _Piece.CONTROL, "</s>": _Piece.CONTROL, "<unk>": _Piece.UNKNOWN}
_SUPPORTED_STEPS = {"Precompiled", "Strip", "Replace", "WhitespaceSplit", "Metaspace"}
"""The steps with which `transformers` reproduces SentencePiece's handling of text and spaces."""


class T5Tokenizer(NamedTuple):
    tokenizer: Tokenizer
    special_ids: dict[str, int]
    """The id of each special token, which only a prompt may contain."""
    added_token_ids: list[int]


def read_t5_tokenizer(repository: ModelRepository) -> T5Tokenizer:
    path = repository.fetch_any_file("spiece.model", _JSON_FILENAME)
    if path.name == _JSON_FILENAME:
        description = json.loads(path.read_bytes())
        model = _convert_unigram_model(repository.name, description)
    elif repository.has_local_file(_JSON_FILENAME):
        description = repository.read_json(_JSON_FILENAME)
        model = _ModelProto.FromString(Tokenizer(path.read_bytes()).model_proto)  # validates it
    else:
        return T5Tokenizer(Tokenizer(path.read_bytes()), {}, [])
    special_ids = _apply_added_tokens(model, description["added_tokens"])
    token_names = ["" if piece.type == _Piece.UNUSED else piece.piece for piece in model.pieces]
    tokenizer = Tokenizer(model.SerializeToString(), None if all(token_names) else token_names)
    added_ids = [token["id"] for token in description["added_tokens"] if not token["special"]]
    return T5Tokenizer(tokenizer, special_ids, added_ids)


def _convert_unigram_model(model_name: str, description: dict[str, Any]) -> Any:
    steps = [*_list_steps(description["normalizer"]), *_list_steps(description["pre_tokenizer"])]
    unsupported = [step["type"] for step in steps if step["type"] not in _SUPPORTED_STEPS]
    if (model_type := description["model"].get("type", "Unigram")) != "Unigram":
        unsupported.insert(0, model_type)
    if description["model"].get("byte_fallback"):
        unsupported.append("byte_fallback")
    if unsupported:
        raise WlacError(
            f"{model_name}: {_JSON_FILENAME} uses {', '.join(unsupported)}, and wlac converts only "
            "T5's Unigram tokenizer; add the model's spiece.model to the directory"
        )
    model = _ModelProto()
    for text, score in description["model"]["vocab"]:
        model.pieces.add(piece=text, score=score, type=_RESERVED_TYPES.get(text, _Piece.NORMAL))
    for step in steps:
        if charsmap := step.get("precompiled_charsmap"):
            model.normalizer_spec.precompiled_charsmap = base64.b64decode(charsmap)
    return model


def _list_steps(step: dict[str, Any] | None) -> list[dict[str, Any]]:
    """Flatten a normalizer or pre-tokenizer, which may be a `Sequence` of others."""
    if step and step["type"] == "Sequence":
        children = step.get("normalizers") or step.get("pretokenizers") or []
        return [leaf for child in children for leaf in _list_steps(child)]
    return [step] if step else []


def _apply_added_tokens(model: Any, added_tokens: list[dict[str, Any]]) -> dict[str, int]:
    """Add the ordinary `added_tokens` to `model`, and disable the special ones. Return their ids.

    `transformers` drops the space before an added token, so each becomes a word-initial piece.
    """
    pieces, special_ids = model.pieces, {}
    piece_by_text = {piece.piece: piece for piece in pieces}
    for token in sorted(added_tokens, key=lambda token: token["id"]):
        text, token_id = token["content"], token["id"]
        if token["special"]:
            special_ids[text] = token_id
            if token_id < len(pieces) and text not in _RESERVED_TYPES:
                pieces[token_id].type = _Piece.UNUSED
        elif token_id >= len(pieces):
            while len(pieces) < token_id:
                pieces.add(piece=f"<unused {len(pieces)}>", type=_Piece.UNUSED)
            text = SPACE_MARKER + SPACE_MARKER.join(text.split())
            if replaced_piece := piece_by_text.get(text):
                replaced_piece.piece, replaced_piece.type = f"<unused {token_id}>", _Piece.UNUSED
            piece_by_text[text] = pieces.add(piece=text, type=_Piece.USER_DEFINED)
    while pieces[-1].type == _Piece.UNUSED:
        del pieces[-1]
    return special_ids
