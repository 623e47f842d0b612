"""Parity of wlac's Transformer with `transformers`, tree with path decoding, ONNX with PyTorch."""

import io
from random import Random

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, T5ForConditionalGeneration

from helpers.tree_decoding import create_torch_tree_cache, decode_paths, get_probabilities
from wlac.decoding.output_vocabulary import OutputColumns
from wlac.decoding.protocols import CONTINUATION_TOKEN_COUNT
from wlac.decoding.query import Query
from wlac.guided.pipeline import GuidedCompleter
from wlac.text.caret import Caret

SOURCE = "The committee will publish its report on Ørsted's wind farms in May."
TARGET = "Der Ausschuss wird seinen Bericht über die Windparks von Ørsted im Mai veröffentlichen. "


@pytest.mark.parametrize("repeat_count", [1, 9])  # 9 exceeds the last relative position bucket
def test_t5_small_matches_transformers(checkpoint, repeat_count):
    name, revision = checkpoint.backbone.name, checkpoint.backbone.revision
    reference = T5ForConditionalGeneration.from_pretrained(name, revision=revision).eval()
    tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
    source = " ".join([SOURCE] * repeat_count)[:560]
    target_ids = tokenizer(TARGET * repeat_count).input_ids[:-1][:99]
    source_ids = tokenizer("translate English to German: " + source, return_tensors="pt").input_ids
    decoder_input = torch.tensor([[0, *target_ids]])
    with torch.no_grad():
        logits = reference(source_ids, decoder_input_ids=decoder_input).logits[0, :, :32000]

    (nodes,) = decode_paths(create_torch_tree_cache(checkpoint), source, [target_ids])

    assert nodes[0].tree.source.token_ids == source_ids[0].tolist()
    actual = get_probabilities(nodes)[:, :32000]
    np.testing.assert_allclose(actual, logits.softmax(-1), atol=1e-4)


def test_tree_decoding_matches_single_path_decoding(checkpoint, fp32_model):
    random, target_ids = Random(0), checkpoint.backbone.tokenizer.target.encode(TARGET)
    paths = [
        target_ids[: random.randint(0, 20)] + random.choices(target_ids[:4], k=3) for _ in range(12)
    ]
    tree_cache = fp32_model.completer.tree_cache
    expected = []
    for path in paths:
        tree_cache.clear()
        expected.append(get_probabilities(decode_paths(tree_cache, SOURCE, [path])[0])[-1])

    tree_cache.clear()
    decode_paths(tree_cache, SOURCE, paths[:4])
    decode_paths(tree_cache, "Another source, in between.", paths)
    actual = get_probabilities([nodes[-1] for nodes in decode_paths(tree_cache, SOURCE, paths)])

    np.testing.assert_allclose(actual, expected, atol=2e-5)


@pytest.mark.parametrize(
    ("left", "right", "typed", "gap"),
    [
        ("Der Ausschuss wird d", "", None, False),
        ("Der Ausschuss wird ", " Bericht", None, False),
        ("Der", "veröffentlichen.", "w", True),
    ],
)
def test_onnx_ranking_matches_pytorch(checkpoint, bundle, fp32_model, left, right, typed, gap):
    output_token_ids = np.load(io.BytesIO(bundle.read_part("outputs.npy")))
    tree_cache = create_torch_tree_cache(checkpoint, output_token_ids)
    torch_completer = GuidedCompleter(tree_cache, checkpoint.heads, fp32_model.completer.lexicon)
    query = Query(SOURCE, Caret.from_context(left, right, typed), gap)

    expected = torch_completer.complete(query).suggestions
    actual = fp32_model.completer.complete(query).suggestions

    assert len(actual) > 1
    assert [word.text for word in actual] == [word.text for word in expected]
    expected_confidences = [word.confidence for word in expected]
    assert [word.confidence for word in actual] == pytest.approx(expected_confidences, abs=1e-4)


def test_node_top_k_and_probability_sums_match_full_distribution(checkpoint, fp32_model):
    tree_cache = fp32_model.completer.tree_cache
    tokenizer = checkpoint.backbone.tokenizer.target
    (nodes,) = decode_paths(tree_cache, SOURCE, [tokenizer.encode(TARGET)])
    vocabulary = nodes[0].tree.source.output_vocabulary
    assert len(vocabulary.extra_token_ids) > 2
    token_ids = [*tree_cache.vocabulary.columns.token_ids, *vocabulary.extra_token_ids]
    word_end_columns = OutputColumns(checkpoint.backbone.tokenizer, token_ids).word_end_columns
    internal_columns = vocabulary.get_allowed_columns(
        "a", "", word_initial=False, word_internal=True
    )
    for node, row in zip(nodes, get_probabilities(nodes), strict=True):
        (top_k,) = tree_cache.scores.get_top_k(
            [node.cache_row], internal_columns, CONTINUATION_TOKEN_COUNT
        )
        actual_top = list(zip(node.top_probabilities, node.top_columns, strict=True))
        assert actual_top == [(row.max(), row.argmax()), *top_k]
        expected_sums = row[word_end_columns].sum(), row[vocabulary.separator_columns].sum()
        actual_sums = node.word_end_probability, node.separator_probability
        assert actual_sums == pytest.approx(expected_sums, abs=1e-5)
