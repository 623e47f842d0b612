"""Parity of Marian and Flan-T5 with `transformers`, unspaced languages, and rejected backbones."""

import json
import pickle
import shutil
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from transformers import T5Config, T5ForConditionalGeneration

from helpers.processes import UnpicklingDetector, run_cli_in_process, start_server
from helpers.toy_models import make_marian, sample_sentence_pair, translate_to_chinese
from helpers.tree_decoding import create_torch_tree_cache, decode_paths, get_probabilities
from wlac.completion.model_loader import load_model
from wlac.corpus.parallel import Segment
from wlac.decoding.query import Query
from wlac.errors import WlacError
from wlac.evaluation.keystrokes import build_suggest_function, evaluate_keystroke_savings
from wlac.export.bundle_writer import write_bundle
from wlac.models.backbones import repository
from wlac.models.defaults import get_default_backbone
from wlac.models.guided.checkpoint import GuidedCheckpoint
from wlac.runtime.bundle import Bundle, Precision
from wlac.runtime.options import Device, RuntimeOptions
from wlac.text.languages import LanguagePair, parse_language_pair

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")


@pytest.fixture(scope="module")
def marian_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("marian") / "model"
    make_marian(directory, separate_vocabularies=True, step_count=600)
    return directory


@pytest.fixture(scope="module")
def chinese_bundle(marian_directory):
    checkpoint = GuidedCheckpoint.from_default_heads(
        str(marian_directory), LanguagePair("en", "zh")
    )
    write_bundle(checkpoint, marian_directory.parent / "zh", [Precision.INT8, Precision.FP16])
    return Bundle(marian_directory.parent / "zh")


def assert_equal_outputs(checkpoint, reference, source, source_ids, target_ids):
    start_id = checkpoint.backbone.tokenizer.decoder_start_id
    encoder_input = torch.tensor([source_ids])
    decoder_input = torch.tensor([[start_id, *target_ids]])
    with torch.no_grad():
        logits = reference(encoder_input, decoder_input_ids=decoder_input).logits
    expected = logits[0].softmax(-1)
    tree_cache = create_torch_tree_cache(checkpoint)
    decode_paths(tree_cache, source, [target_ids[:2]])  # puts this prefix in the KV cache
    (nodes,) = decode_paths(tree_cache, source, [target_ids])
    assert nodes[0].tree.source.token_ids == source_ids
    np.testing.assert_allclose(
        get_probabilities(nodes)[:, : expected.shape[1]], expected, atol=1e-5
    )

    output_token_ids = torch.arange(expected.shape[1])
    valid_mask = torch.ones(1, len(source_ids), dtype=bool)
    model = checkpoint.backbone.model
    training_logits = model.compute_logits(
        encoder_input, valid_mask, decoder_input, output_token_ids
    )
    np.testing.assert_allclose(training_logits[0].softmax(-1), expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "separate", "language", "code"),
    [
        ("tied", False, "it", ">>ita<<"),
        ("tied", True, "zh", ">>cmn_Hans<<"),
        ("untied", False, "zh", ">>cmn_Hans<<"),
        ("untied", True, "it", ">>ita<<"),
        ("safetensors", False, "it", ">>ita<<"),
        ("safetensors", True, "zh", ">>cmn_Hans<<"),
        ("stale head", False, "it", ">>ita<<"),
        ("stale head", True, "it", ">>ita<<"),
    ],
)
def test_marian_matches_transformers(tmp_path, layout, separate, language, code):
    directory, tied = tmp_path / "model", layout != "untied"
    reference, tokenizer = make_marian(
        directory, separate_vocabularies=separate, tied=tied, step_count=5
    )
    assert (reference.lm_head.weight is reference.model.decoder.embed_tokens.weight) == tied
    if layout == "safetensors":  # stores a tied embedding table once
        (directory / "pytorch_model.bin").unlink()
        reference.save_pretrained(directory)
    elif layout == "stale head":  # the reference stays tied, unlike one that is loaded from this
        stale_head = {"lm_head.weight": torch.randn_like(reference.lm_head.weight)}
        torch.save(reference.state_dict() | stale_head, directory / "pytorch_model.bin")
    checkpoint = GuidedCheckpoint.from_backbone(str(directory), LanguagePair("en", language))
    source, text = "old Ж dog sings bekora.", "dirosa ЖЖ bekora 小黄狗在唱歌 sings。"
    target_ids = tokenizer(text_target=text).input_ids[:-1]
    assert checkpoint.backbone.tokenizer.target.encode(text) == target_ids
    source_ids = tokenizer(code + source).input_ids
    assert_equal_outputs(checkpoint, reference, source, source_ids, target_ids)


def test_flan_t5_matches_transformers(toy_directory, tmp_path):
    config = json.loads((toy_directory / "backbone" / "config.json").read_text())
    config = {name: config[name] for name in ("vocab_size", "d_model", "task_specific_params")}
    config |= {"d_kv": 16, "d_ff": 96, "num_layers": 2, "num_heads": 4, "model_type": "t5"}
    config |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    config |= {"relative_attention_num_buckets": 32, "layer_norm_epsilon": 1e-6}
    torch.manual_seed(0)
    reference = T5ForConditionalGeneration(T5Config(**config)).eval()
    reference.lm_head.weight = torch.nn.Parameter(torch.randn_like(reference.lm_head.weight) / 8)
    (tmp_path / "config.json").write_text(json.dumps(config))
    shutil.copy(toy_directory / "backbone" / "spiece.model", tmp_path)
    weights = {name: tensor.clone() for name, tensor in reference.state_dict().items()}
    save_file(weights, tmp_path / "model.safetensors")

    checkpoint = GuidedCheckpoint.from_backbone(str(tmp_path), LanguagePair("de", "en"))

    tokenizer = checkpoint.backbone.tokenizer.target
    source_ids = [*tokenizer.encode("translate German to English: dirosa bekora."), 1]
    target_ids = tokenizer.encode("old dog.")
    assert_equal_outputs(checkpoint, reference, "dirosa bekora.", source_ids, target_ids)


def test_server_routes_two_language_pairs_without_training(
    marian_directory, chinese_bundle, tmp_path
):
    options = "--pair", "en-it", "--precision", "int8", "--out", tmp_path
    run_cli_in_process("export", marian_directory, *options)
    with start_server(chinese_bundle.directory, tmp_path) as client:

        def apply_top_suggestion(language, left):
            body = {"source": "old dog sings.", "left": left, "target_lang": language}
            suggestion = client.post("/complete", json=body).json()["suggestions"][0]
            return left[: len(left) - suggestion["replace_before"]] + suggestion["text"]

        assert apply_top_suggestion("it", "dirosa b") == "dirosa bekora"
        assert apply_top_suggestion("zh-CN", "大古老小") == "大古老小黄狗"


@pytest.mark.parametrize(
    ("source", "left", "right", "word", "replacement_lengths"),
    [
        ("old dog sings.", "", "", "大古老", (0, 0)),
        ("old dog sings.", "大", "", "大古老", (1, 0)),
        ("old dog sings.", "大古老小黄", "", "小黄狗", (2, 0)),
        ("old dog sings.", "大古老小", "在唱歌。", "小黄狗", (1, 0)),
        ("old dog sings.", "大古老小黄狗", "", "小黄狗在唱歌", (3, 0)),
        ("dog eats cat.", "小黄狗G", "", "GPS", (1, 0)),
        ("dog eats cat.", "小黄狗GPS小", "", "小花猫", (1, 0)),
    ],
)
def test_unspaced_language_completes_at_caret(
    chinese_bundle, source, left, right, word, replacement_lengths
):
    completer = load_model(chinese_bundle, RuntimeOptions(Device.CPU)).completer
    caret = completer.parse_caret(left, right)
    suggestions = completer.complete(Query(source, caret)).suggestions
    assert caret.build_edit(suggestions[0].text) == (word, *replacement_lengths)
    texts = [suggestion.text for suggestion in suggestions]
    assert all(text.startswith(caret.typed_prefix) and " " not in text for text in texts)


def test_marian_bundle_reads_quotation_marks_as_ascii(chinese_bundle):
    completer = load_model(chinese_bundle, RuntimeOptions(Device.CPU)).completer
    tokenizer = completer.tree_cache.vocabulary.tokenizer
    text, normalized_text = "“old” «dog’s» „cat“", """"old" "dog's" "cat\""""
    for side in (tokenizer.source, tokenizer.target):
        assert side.tokenize(text) == side.tokenize(normalized_text)
        assert side.compute_token_spans(text) == side.compute_token_spans(normalized_text)


def test_marian_vocabulary_without_its_tokenizer_tokens_is_rejected(marian_directory, tmp_path):
    directory = Path(shutil.copytree(marian_directory, tmp_path / "model"))
    (directory / "tokenizer_config.json").write_text("{}")  # without `separate_vocabs`
    with pytest.raises(WlacError, match=r"of the tokens of target\.spm.*target_vocab\.json"):
        GuidedCheckpoint.from_backbone(str(directory), LanguagePair("en", "it"))


def test_unspaced_language_completes_gap_and_saves_keystrokes(chinese_bundle):
    completer = load_model(chinese_bundle, RuntimeOptions(Device.CPU)).completer
    query = Query("old dog sings.", completer.parse_caret("", "", "在"), gap=True)
    assert completer.complete(query).suggestions[0].text == "在唱歌"
    random = Random(3)
    pairs = [sample_sentence_pair(random) for _ in range(20)]
    segments = [Segment(source, translate_to_chinese(source)) for source, _ in pairs]
    savings = evaluate_keystroke_savings(segments, build_suggest_function(completer))
    assert 50 < savings.value < 200 / 3


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("fr-it", "source language is eng.*opus-mt-tc-big-itc-itc"),
        ("en-ja", "include cmn_Hans, cmn_Hant"),
    ],
)
def test_unsupported_marian_pair_is_rejected(marian_directory, pair, message):
    with pytest.raises(WlacError, match=message):
        GuidedCheckpoint.from_backbone(str(marian_directory), parse_language_pair(pair))


def test_unsupported_t5_pair_error_lists_alternatives():
    with pytest.raises(WlacError, match=r"en-de, en-fr, en-ro.*opus-mt-de-fr"):
        GuidedCheckpoint.from_backbone(
            "google-t5/t5-small", LanguagePair("de", "fr"), for_fine_tuning=True
        )
    with pytest.raises(
        WlacError,
        match=r"can fine-tune it for the reverse direction.*flan-t5-base \(measured\) or .*opus-mt-de-en",
    ):
        GuidedCheckpoint.from_backbone("google-t5/t5-small", LanguagePair("de", "en"))


def test_t5_direction_is_reversed_for_fine_tuning():
    pair = LanguagePair("fr", "en")
    checkpoint = GuidedCheckpoint.from_backbone("google-t5/t5-small", pair, for_fine_tuning=True)
    backbone = checkpoint.backbone
    prompt = backbone.tokenizer.source.decode(backbone.tokenizer.prompt_ids)
    assert backbone.is_reversed and prompt.strip() == "translate French to English:"


def test_unsupported_architecture_is_rejected(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "m2m_100"}')
    with pytest.raises(WlacError, match=r"m2m_100.*T5 and Marian.*opus-mt-tc-big-itc-itc"):
        GuidedCheckpoint.from_backbone(str(tmp_path), LanguagePair("fr", "it"))


def test_default_backbone_falls_back_to_pickled_weights(marian_directory, monkeypatch):
    def download_file(name, filename, revision):
        assert name == "Helsinki-NLP/opus-mt-en-it"
        return (marian_directory / filename).resolve(strict=True)

    monkeypatch.setattr(repository, "hf_hub_download", download_file)
    pair = LanguagePair("en", "it")
    checkpoint = GuidedCheckpoint.from_backbone(get_default_backbone(pair), pair)
    assert checkpoint.backbone.files[-1].name == "pytorch_model.bin"


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
def test_code_in_pickled_weights_is_not_executed(marian_directory, tmp_path):
    directory = Path(shutil.copytree(marian_directory, tmp_path / "model"))
    payload = pickle.dumps(UnpicklingDetector(tmp_path / "ran"))
    (directory / "pytorch_model.bin").write_bytes(payload)
    with pytest.raises(WlacError, match="damaged"):
        GuidedCheckpoint.from_backbone(str(directory), LanguagePair("en", "it"))
    assert not (tmp_path / "ran").exists()
