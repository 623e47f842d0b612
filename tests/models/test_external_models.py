"""Models that were trained outside wlac match their own PyTorch outputs."""

import json
import pickle
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer, T5ForConditionalGeneration

from helpers.completion_requests import SEGMENTS
from helpers.external_models import TARGET_TOKENS, save_word_networks
from helpers.processes import UnpicklingDetector, run_cli_in_process
from wlac.decoding.query import Query
from wlac.errors import WlacError
from wlac.export.families import import_model
from wlac.models.backbones.architecture import encode_prompt
from wlac.models.backbones.pretrained import load_pretrained
from wlac.models.backbones.repository import ModelRepository
from wlac.models.backbones.t5_tokenizer import read_t5_tokenizer
from wlac.models.guided.checkpoint import GuidedCheckpoint
from wlac.text.caret import Caret
from wlac.text.languages import LanguagePair

PAIR = LanguagePair("en", "zz")
pytestmark = pytest.mark.filterwarnings("ignore:enable_nested_tensor")


def test_tokenizer_json_converts_to_the_same_tokens(checkpoint, tmp_path):
    expected = checkpoint.backbone.tokenizer.target
    (tmp_path / "spiece.model").write_bytes(expected.model_proto)
    (tmp_path / "config.json").write_text('{"model_type": "t5"}')
    reference, directory = AutoTokenizer.from_pretrained(tmp_path), tmp_path / "saved"
    reference.add_tokens(["Drosselventil", "Stadt"])
    reference.add_special_tokens({"additional_special_tokens": ["<2de>"]})
    reference.save_pretrained(directory)
    assert not (directory / "spiece.model").exists()

    tokenizer, special_ids, added_ids = read_t5_tokenizer(ModelRepository(str(directory), None))

    for text in (*(text for segment in SEGMENTS for text in segment), "Öl  ﬁx ½\u00a0<extra_id_0>"):
        if "Stadt" not in text:
            assert tokenizer.encode(text) == expected.encode(text)
    text = "das Drosselventil der Stadt ist"
    assert tokenizer.encode(text) == reference(text).input_ids[:-1]
    assert tokenizer.decode(tokenizer.encode(text)) == f" {text}"
    assert added_ids == reference.convert_tokens_to_ids(["Drosselventil", "Stadt"])
    prompt = "<2de> translate: "
    assert encode_prompt(prompt, tokenizer, special_ids) == reference(prompt).input_ids[:-1]


def test_tokenizer_json_of_another_kind_is_rejected(tmp_path):
    description = {"model": {"type": "BPE"}, "normalizer": {"type": "NFD"}, "pre_tokenizer": None}
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    with pytest.raises(WlacError, match=r"uses BPE, NFD.*add the model's spiece\.model"):
        read_t5_tokenizer(ModelRepository(str(tmp_path), None))


def test_bf16_shards_load_and_are_copied_into_a_checkpoint(toy_directory, tmp_path):
    reference = T5ForConditionalGeneration.from_pretrained(toy_directory / "backbone").bfloat16()
    directory = tmp_path / "sharded"
    reference.save_pretrained(directory, max_shard_size="100KB")
    shutil.copy(toy_directory / "backbone" / "spiece.model", directory)
    assert len(list(directory.glob("*.safetensors"))) > 2

    import_model(str(directory), LanguagePair("en", "it"), prompt="").save(tmp_path / "checkpoint")

    backbone = GuidedCheckpoint.load(tmp_path / "checkpoint").backbone
    assert backbone.tokenizer.prompt_ids == []
    expected = reference.decoder.block[1].layer[2].DenseReluDense.wo.weight.float()
    assert torch.equal(backbone.model.decoder.layers[1].down.weight, expected)
    index_path = directory / "model.safetensors.index.json"
    index_path.write_text(index_path.read_text().replace('"model-00001', '"../model-00001'))
    with pytest.raises(WlacError, match="lists a file in another directory"):
        load_pretrained(str(directory), PAIR)


def test_external_directory_needs_a_pair(toy_directory, tmp_path):
    with pytest.raises(WlacError, match="add --pair"):
        run_cli_in_process("export", toy_directory / "backbone", "--out", tmp_path)


def assert_matches_networks(directory, p_b, energy, source, left, right, score=lambda s: s):
    """Compare the words that start with `d`. The three lists include any special tokens."""
    words = [word for word in TARGET_TOKENS if word[0] == "d"]
    logits = p_b(source, [*left, "[MASK]", *right], len(left))
    expected_p_b = logits[list(map(TARGET_TOKENS.index, words))].softmax(0)
    energies = torch.cat([energy(source, [*left, word, *right], len(left)) for word in words])
    source, left, right = (
        " ".join(token for token in tokens if token[0] != "<") for tokens in (source, left, right)
    )
    query = Query(source, Caret.from_context(left, f" {right}", "d"), gap=True)
    suggestions = import_model(str(directory), PAIR, None).build_completer().complete(query)[0]
    actual = {word.text: (word.p_b, word.confidence) for word in suggestions}
    expected = torch.stack([expected_p_b, score(energies).softmax(0)], dim=1)
    torch.testing.assert_close(torch.tensor([actual[word] for word in words]), expected)


@pytest.mark.parametrize(
    "options",
    [{}, {"norm_first": True, "activation": "gelu", "layer_norm_eps": 0.01}],
)
def test_torch_transformer_matches_its_own_outputs(tmp_path, options):
    markers = {"source_eos": "</s>", "target_bos": "<s>", "target_eos": "</s>", "sigmoid": True}
    networks = save_word_networks(
        tmp_path, options | markers, num_encoder_layers=2, num_decoder_layers=3, **options
    )
    source, left = ["cat", "unlisted", "balumi", ".", "</s>"], ["<s>", "cat", "Bekora", "bekora"]
    assert_matches_networks(tmp_path, *networks, source, left, ["dog", ".", "</s>"], torch.sigmoid)


def test_renamed_modules_and_position_table_are_imported(tmp_path):
    names = {"output": "generator", "transformer": "net"}
    names |= dict.fromkeys(["source_positions.weight", "target_positions.weight"], "pos.pe")
    settings = {"names": names, "positions": "table", "scale_embedding": False}
    networks = save_word_networks(tmp_path, settings, bias=False)
    for stage, network in zip(("p_b", "energy"), networks, strict=True):
        network.scale, network.positions = 1, torch.randn_like(network.positions)
        tensors = {"module.pos.pe": network.positions[:, None]}
        for name, tensor in network.state_dict().items():
            module, _, suffix = name.partition(".")
            tensors[f"module.{names.get(module, module)}.{suffix}"] = tensor
        (tmp_path / f"{stage}.pt").unlink()
        save_file(tensors, tmp_path / f"{stage}.safetensors")
    assert_matches_networks(tmp_path, *networks, ["old", "dog"], ["bekora"], ["kimado"])

    path = tmp_path / "energy.safetensors"
    save_file(load_file(path) | {"adapter.weight": torch.zeros(1)}, path)
    with pytest.raises(WlacError, match=r"outside the documented layout: adapter\.weight"):
        import_model(str(tmp_path), PAIR, None).load_energy_model()


def test_casings_of_one_word_are_suggested_once(tmp_path):
    save_word_networks(tmp_path)
    completer = import_model(str(tmp_path), PAIR, None).build_completer()
    suggestions = completer.complete(Query("dog", Caret.from_context("Be"))).suggestions
    assert [word.text for word in suggestions] == ["Bekora"]


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("masked.json", '{"nhead": 4, "positions": "table"}', "scale_embedding"),
        ("masked.json", '{"nhead": 4, "scale_embedding": true, "positions": "table"}', "no line <mask>; set `mask`"),
        ("source.vocab", "<unk>\ncat\n", r"shape \[16, 32\], and \[2, 32\] is expected, since source.vocab has 2"),
        ("p_b.pt", "text", "is damaged"),
        ("p_b.bin", "", "exactly one of"),
        ("p_b.pt", "https://example.com/p_b.pt", "p_b.pt is damaged"),
        ("p_b.pt", "error: not found", "p_b.pt is damaged"),
    ],
)  # fmt: skip
def test_invalid_directory_error_names_the_cause(tmp_path, file_name, content, message):
    save_word_networks(tmp_path)
    (tmp_path / file_name).write_text(content)
    with pytest.raises(WlacError, match=message):
        import_model(str(tmp_path), PAIR, None).load_p_b_model()


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
def test_only_a_state_dict_is_loaded(tmp_path):
    p_b, _ = save_word_networks(tmp_path)
    (tmp_path / "energy.pt").write_bytes(pickle.dumps(UnpicklingDetector(tmp_path / "ran")))
    torch.save({"model": p_b.state_dict(), "epoch": 3}, tmp_path / "p_b.pt")
    checkpoint = import_model(str(tmp_path), PAIR, None)
    for load_model in (checkpoint.load_p_b_model, checkpoint.load_energy_model):
        with pytest.raises(WlacError, match="holds more than a state dict"):
            load_model()
    assert not (tmp_path / "ran").exists()
