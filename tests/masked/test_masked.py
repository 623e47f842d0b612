"""The `masked` family, from training to serving, on toy languages."""

import json
import re
from random import Random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers.processes import run_cli_in_process, start_server
from helpers.toy_models import WORD_TRANSLATIONS, write_benchmark, write_corpus
from wlac.completion.model_loader import load_model
from wlac.completion.preferences import Preferences
from wlac.corpus.parallel import Segment
from wlac.corpus.vocabulary import PAD_ID, WordVocabulary
from wlac.decoding.query import RECALL_TOP_K, Query
from wlac.errors import WlacError
from wlac.export.masked import MaskedExporter
from wlac.models.masked.baselines import TransNPE, TransPE
from wlac.models.masked.checkpoint import MaskedCheckpoint
from wlac.models.masked.config import SIZE_PRESETS, BaselineKind, ModelSize, NegativeSampling
from wlac.models.masked.negatives import draw_negatives
from wlac.models.masked.networks import WordModel, compute_ranking_loss
from wlac.runtime.bundle import Bundle, Precision
from wlac.runtime.options import Device, RuntimeOptions
from wlac.text.caret import Caret
from wlac.text.languages import LanguagePair

TINY_OPTIONS = ["--family", "masked", "--size", "tiny", "--device", "cpu"]


def train_model(directory, name, *options, pair="en-zz"):
    """Train a tiny masked model on the corpus in `directory`, and return its checkpoint path."""
    corpus, checkpoint = directory / "train", directory / name
    run_cli_in_process(
        "train", corpus, "--pair", pair, *TINY_OPTIONS, "--out", checkpoint, *options
    )
    return checkpoint


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory, small_masked_recipe):
    """A directory with the toy corpus, `dev.jsonl`, and a masked `checkpoint` and `bundle`."""
    directory = tmp_path_factory.mktemp("masked")
    write_corpus(directory / "train", 600, seed=1)
    write_benchmark(directory / "dev.jsonl")
    checkpoint = train_model(directory, "checkpoint", "--steps", 150, "--no-add-p-b")
    precisions = [f"--precision={precision}" for precision in Precision]
    run_cli_in_process("export", checkpoint, "--out", directory / "bundle", *precisions)
    return directory


@pytest.fixture(scope="module")
def loaded_model(model_directory):
    options = RuntimeOptions(Device.CPU, Precision.FP32)
    return load_model(Bundle(model_directory / "bundle"), options)


@pytest.fixture(scope="module")
def completer(loaded_model):
    return loaded_model.completer


def test_masked_model_and_baselines_learn_toy_language(model_directory, capsys):
    baselines = []
    for name in BaselineKind:
        checkpoint = train_model(model_directory, name, "--steps", 100, "--baseline", name)
        baselines += ["--baseline", checkpoint]
    capsys.readouterr()

    plot = model_directory / "plot.png"
    bundle, benchmark = model_directory / "bundle", model_directory / "dev.jsonl"
    run_cli_in_process("eval", bundle, benchmark, *baselines, "--json", "--plot", plot)

    report = json.loads(capsys.readouterr().out)
    overall = report["accuracy"]["by_context"]["overall"]
    # Chance accuracy is 25. With --no-add-p-b, the energy model ranks by S alone.
    assert overall["p_b"]["value"] > 85 and overall["accuracy"]["value"] > 85
    # A translation baseline reliably predicts only the word directly after the left context.
    for name in BaselineKind:
        assert report["baselines"][name]["by_context"]["zero_context"]["accuracy"]["value"] > 70
    assert plot.read_bytes().startswith(b"\x89PNG")
    baseline = model_directory / BaselineKind.TRANS_PE
    with pytest.raises(WlacError, match="not for serving"):
        run_cli_in_process("export", baseline, "--out", model_directory / "refused")


def test_export_verification_detects_corrupted_layer(model_directory, loaded_model):
    exporter = MaskedExporter(MaskedCheckpoint.load(model_directory / "checkpoint"))
    assert max(exporter.measure_errors(loaded_model).values()) < 1e-3
    for model in exporter._models.values():
        model.transformer.decoder.layers[0].source_attention.out.weight.neg_()
    assert min(exporter.measure_errors(loaded_model).values()) > 2 * exporter.int8_tolerance


def test_bundle_is_served_and_load_tested_against_pytorch(model_directory, capsys):
    with start_server(model_directory / "bundle") as client:
        request = {"source": "old dog sings.", "left": "dirosa b"}
        suggestion = client.post("/complete", json=request).json()["suggestions"][0]
        assert client.get("/models").json()["models"][0]["family"] == "masked"
        options = ["--url", client.base_url, "--pair", "en-zz", "--first", 5, "--pause-ms", 0]
        options += ["--eager", model_directory / "checkpoint", "--json"]
        run_cli_in_process("loadtest", model_directory / "dev.jsonl", *options)
    assert (suggestion["text"], suggestion["replace_before"]) == ("bekora", 1)
    report = json.loads(capsys.readouterr().out)
    assert report["requests"] == 5
    assert list(report["rivals"]) == ["PyTorch", "PyTorch, encoders cached"]
    assert report["rivals"]["PyTorch"]["right"] == report["right"] > 0


def test_device_buffers_match_host_suggestions(model_directory, completer):
    options = RuntimeOptions(Device.CPU, Precision.FP32, use_device_buffers=True)
    padded_model = load_model(Bundle(model_directory / "bundle"), options)
    # Lengths in several shape buckets, and above the largest.
    for source_repeats, left_repeats in ((1, 1), (12, 1), (1, 70), (60, 20)):
        caret = Caret.from_context("dirosa " * left_repeats + "b")
        query = Query("a b dog " * source_repeats, caret)
        actual = padded_model.completer.complete(query).suggestions
        expected = completer.complete(query).suggestions
        assert [word.text for word in actual] == [word.text for word in expected] != []
        assert [word.p_b for word in actual] == pytest.approx([w.p_b for w in expected], abs=1e-4)
        assert actual[0].confidence == pytest.approx(expected[0].confidence, abs=1e-4)
    query = padded_model.engine.build_query("old dog sings.", "dirosa bxko")
    assert padded_model.engine.complete(query).suggestions[0].text == "bekora"


def test_onnx_matches_pytorch_and_caches_across_keystrokes(model_directory, completer, monkeypatch):
    torch_completer = MaskedCheckpoint.load(model_directory / "checkpoint").build_completer()
    calls = []
    for network, name in (
        (completer.p_b, "encode"),
        (completer.p_b, "decode_targets"),
        (completer.energy, "encode"),
    ):
        original = getattr(network, name)
        monkeypatch.setattr(network, name, lambda *a, f=original: calls.append(f) or f(*a))
    completer.clear_cache()
    for typed in ("", "k", "ki"):
        query = Query("new bird sings.", Caret.from_context("dokemi binado", ".", typed))
        actual = completer.complete(query).suggestions
        expected = torch_completer.complete(query).suggestions
        assert [word.text for word in actual] == [word.text for word in expected]
        expected_confidences = [word.confidence for word in expected]
        assert [word.confidence for word in actual] == pytest.approx(expected_confidences, abs=1e-4)
    assert len(calls) == 3


@pytest.mark.parametrize(
    ("left", "expected"),
    [("di", "Dirosa"), ("dirosa Be", "Bekora"), ("dirosa-be", "dirosa-bekora")],
)
def test_suggestion_preserves_casing_and_hyphenated_prefix(completer, left, expected):
    query = Query("old dog sings.", Caret.from_context(left))
    assert completer.complete(query).suggestions[0].text == expected


@pytest.mark.parametrize("typed_prefix", ["bkeo", "bxko", "bko", "beekor"])
def test_engine_corrects_typo(loaded_model, typed_prefix):
    query = loaded_model.engine.build_query("old dog sings.", f"dirosa {typed_prefix}")
    assert loaded_model.engine.complete(query).suggestions[0].text == "bekora"


def test_engine_offers_the_words_of_a_fuzzy_match(loaded_model):
    matches = (Segment("the red valve is open", "das Drosselventil ist offen"),)
    engine = loaded_model.engine.bind_project(None, Preferences(matches=matches))
    best = engine.complete(engine.build_query("the red valve is shut", "das Dr")).suggestions[0]
    assert (best.text, best.origin) == ("Drosselventil", "memory")


def test_all_suggestions_match_typed_prefix(completer):
    suggestion_counts = []

    @given(
        st.text(max_size=30),
        st.text(max_size=9),
        st.text("bdkBae-İß ", max_size=3) | st.sampled_from([" b", " De", " k"]),
        st.integers(1, 50),
    )
    def check_suggestions(source, context, typed, limit):
        caret = Caret.from_context(context * 40 + typed, context * 40)
        suggestions = completer.complete(Query(source * 40, caret, limit=limit)).suggestions
        unique_texts = {word.text for word in suggestions}
        assert len(unique_texts) == len(suggestions) <= max(RECALL_TOP_K, limit)
        assert sum(word.confidence for word in suggestions) <= 1.0001
        for word in suggestions:
            assert word.text.lower().startswith(caret.typed_prefix.lower())
            assert word.text.lower().split("-")[-1] in WORD_TRANSLATIONS.values()
        if caret.typed_prefix:
            suggestion_counts.append(len(suggestions))

    check_suggestions()
    assert sum(map(bool, suggestion_counts)) >= 15  # an empty list satisfies every property above


@pytest.mark.parametrize(
    "options",
    [
        "--negatives uniform --energy-start nothing --no-share-typed",
        "--negatives sampled --energy-start p_b --sigmoid",
        "--negatives top-p",
    ],
)
def test_energy_model_trains_with_reused_p_b(model_directory, options):
    base_checkpoint = model_directory / "checkpoint"
    arguments = options.split()
    checkpoint = train_model(
        model_directory, arguments[1], "--steps", 3, "--reuse", base_checkpoint, *arguments
    )
    for stage, is_reused in (("p_b", True), ("energy", False)):
        file_name = f"{stage}.safetensors"
        base_weights = (base_checkpoint / file_name).read_bytes()
        assert ((checkpoint / file_name).read_bytes() == base_weights) is is_reused
    assert MaskedCheckpoint.load(checkpoint).load_energy_model().theta.any()


def test_rerank_that_is_worse_than_p_b_gets_no_weight(model_directory, capsys):
    options = "--steps", 1, "--reuse", model_directory / "checkpoint", "--energy-start", "nothing"
    train_model(model_directory, "unguarded", *options, "--no-add-p-b")
    assert "Warning: S alone ranks below P_b" in capsys.readouterr().err

    checkpoint = MaskedCheckpoint.load(train_model(model_directory, "guarded", *options))

    report = re.search(r"P_b ([\d.]+)%, reranked \1% with weight 0,", capsys.readouterr().err)
    assert float(report[1]) > 60
    assert MaskedExporter(checkpoint).model_manifest.energy_weight == 0
    query = Query("old dog sings.", Caret.from_context("dirosa "))
    suggestions = checkpoint.build_completer().complete(query).suggestions
    assert [word.confidence for word in suggestions] == pytest.approx(
        sorted((word.p_b for word in suggestions), reverse=True), abs=1e-6
    )


@pytest.mark.parametrize("kind", list(NegativeSampling))
def test_negative_sampling_follows_strategy_and_excludes_gold_word(kind):
    torch.manual_seed(0)
    probabilities = torch.tensor([0.5, 0.25, 0.1, 0.07, *[0.005] * 16, 0, 0])
    gold_ids = torch.ones(400, dtype=torch.long)
    word_ids, valid_mask = draw_negatives(kind, probabilities.log().expand(400, -1), gold_ids)
    counts = torch.bincount(word_ids[valid_mask], minlength=22)
    assert counts[1] == counts[20] == counts[21] == 0  # the gold word and zero-probability words
    assert counts.max() <= 400
    if kind is NegativeSampling.TOP_P:
        assert counts.nonzero().flatten().tolist() == [0, 2, 3]
    elif kind is NegativeSampling.TOP_K:
        assert set(counts.tolist()) == {0, 400} and counts[0] == counts[3] == 400
    else:
        assert counts[4:20].min() > 0
        assert (counts[0] > 2 * counts[4]) == (kind is NegativeSampling.SAMPLED)


def test_ranking_loss_denominator_includes_gold_word():
    energies = torch.tensor([[50.0, 0.0, 99.0]])
    valid_mask = torch.tensor([[True, True, False]])
    assert compute_ranking_loss(energies, valid_mask) == 0


def build_small_model(model_class, size):
    torch.manual_seed(0)
    config = SIZE_PRESETS[size].model_copy(update={"width": 32, "feed_forward": 64, "layers": 2})
    word_counts = dict.fromkeys(WORD_TRANSLATIONS.values(), 1)
    vocabulary = WordVocabulary.from_counts(LanguagePair("en", "zz"), {}, word_counts)
    return model_class(config, vocabulary).eval()


@pytest.mark.parametrize("size", [ModelSize.TINY, ModelSize.BASE])
def test_padded_candidate_batch_matches_unbatched_states(size):
    model = build_small_model(WordModel, size)
    sources = torch.tensor([[6, 7, 8, 3], [9, 3, PAD_ID, PAD_ID]])
    targets = torch.tensor(
        [[[4, 10, 11, 3], [4, 10, 12, 3]], [[4, 13, 3, PAD_ID], [4, 14, 3, PAD_ID]]]
    )
    mask_indices = torch.tensor([2, 1])
    # Gradients are enabled here, which selects the attention implementation used in training.
    batched = model.compute_states(sources, targets, mask_indices)
    with torch.no_grad():
        for row in range(2):
            for target, actual in zip(targets[row], batched[row], strict=True):
                source = sources[row][sources[row] != PAD_ID]
                states = model.compute_states(source[None], target[target != PAD_ID][None, None])
                expected = states[0, 0, mask_indices[row]]
                torch.testing.assert_close(actual[0], expected, atol=1e-5, rtol=0)


def test_translation_baselines_depend_only_on_left_context():
    def compute_state(model, *target_ids):
        source, target = torch.tensor([[6, 3]]), torch.tensor([[target_ids]])
        return model.compute_states(source, target, torch.tensor([3]))

    for model_class in (TransPE, TransNPE):
        model = build_small_model(model_class, ModelSize.TINY)
        state = compute_state(model, 4, 7, 8, 2, 9, 3)
        torch.testing.assert_close(state, compute_state(model, 5, 7, 8, 10, 11, 3))
        state = compute_state(model, 4, 7, 8, 2, 3)
        assert not torch.allclose(state, compute_state(model, 4, 7, 9, 2, 3))


def test_chinese_completes_from_pinyin(tmp_path, small_masked_recipe):
    translations = {
        "safety": "安全",
        "case": "案件",
        "law": "法律",
        "development": "发展",
        "problem": "问题",
    }
    random = Random(0)
    sentences = [random.sample(list(translations), 3) for _ in range(300)]
    (tmp_path / "train.en").write_text("\n".join(map(" ".join, sentences)))
    targets = ("，".join(map(translations.get, sentence)) for sentence in sentences)
    (tmp_path / "train.zh").write_text("\n".join(targets))
    for pair in ("en-zh", "zh-en"):
        train_model(tmp_path, pair, "--steps", 60, pair=pair)
    # With P_b alone, the export has half the graphs to trace.
    metadata_path = tmp_path / "en-zh" / "checkpoint.json"
    metadata = json.loads(metadata_path.read_text())
    metadata["model"]["energy_weight"] = 0
    metadata_path.write_text(json.dumps(metadata))
    bundle = tmp_path / "bundle"
    run_cli_in_process("export", tmp_path / "en-zh", "--out", bundle, "--precision", "int8")
    assert not list(bundle.glob("*energy*"))

    with start_server(bundle) as client:

        def get_top_suggestion(source, left):
            request = {"source": source, "left": left}
            suggestion = client.post("/complete", json=request).json()["suggestions"][0]
            return suggestion["text"], suggestion["replace_before"]

        assert get_top_suggestion("law safety problem", "法律anq") == ("安全", 3)
        assert get_top_suggestion("law safety problem", "法律，an") == ("安全", 2)
        assert get_top_suggestion("law case problem", "法律，an") == ("案件", 2)
        assert get_top_suggestion("law case problem", "法律")[1] == 0
        request = {"source": "law safety problem", "left": "法律anq", "phrase": True}
        phrase = client.post("/complete", json=request).json()["phrase"]
        assert (phrase["text"], phrase["replace_before"]) == ("安全", 3)
        assert phrase["confidence"] > 0.5
    completer = MaskedCheckpoint.load(tmp_path / "zh-en").build_completer()
    query = Query("法律，安全，问题", completer.parse_caret("law s"))
    assert completer.complete(query).suggestions[0].text == "safety"
