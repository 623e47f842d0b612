"""Training, export and evaluation of syntax models on the toy language."""

import io
import json
import shutil
from contextlib import redirect_stdout

import pytest
import torch

from helpers.processes import get_error_line, run_cli, run_cli_in_process
from helpers.toy_models import SUPERTAGS, write_corpus, write_treebanks
from wlac.corpus.parallel import Segment
from wlac.decoding.tree_cache import TreeCache
from wlac.errors import WlacError
from wlac.evaluation.systems import load_tagged_system
from wlac.models.distributed import DistributedContext
from wlac.models.syntax.tagger import DEFAULT_TAGGERS_DIRECTORY, TaggerCheckpoint
from wlac.runtime.bundle import Bundle
from wlac.runtime.options import Device, RuntimeOptions
from wlac.syntax.config import RetaggingMode, TaggerKind


@pytest.fixture(scope="module")
def syntax_directory(toy_directory, tmp_path_factory):
    """A directory with treebanks, trained taggers, a checkpoint, a bundle and a test corpus."""
    directory = tmp_path_factory.mktemp("syntax")
    write_treebanks(directory)
    backbone_options, tagger_options = ["--backbone", toy_directory / "backbone"], []
    for kind, pair in ((TaggerKind.CHUNKER, "en-zz"), (TaggerKind.SUPERTAGGER, "zz-en")):
        treebank = directory / f"{kind}.txt"
        options = "--pair", pair, "--steps", 80, "--out", directory / kind
        with redirect_stdout(io.StringIO()) as stdout:
            run_cli_in_process("train-tagger", kind, treebank, *backbone_options, *options)
        (directory / f"{kind}.scores").write_text(stdout.getvalue())
        tagger_options += ["--tagger", directory / kind]
    corpus_options = toy_directory / "train", "--pair", "en-zz"
    options = "--syntax", "full", "--steps", 300, "--out", directory / "checkpoint"
    run_cli_in_process("train", *corpus_options, *backbone_options, *tagger_options, *options)
    for kind in TaggerKind:  # export must use the checkpoint's copies of the taggers
        shutil.move(directory / kind, directory / f"my-{kind}")
    options = "--out", directory / "bundle", "--precision", "int8"
    run_cli_in_process("export", directory / "checkpoint", *options)
    write_corpus(directory / "test", 20, seed=2)
    return directory


@pytest.mark.parametrize("kind", TaggerKind)
def test_tagger_learns_custom_treebank(syntax_directory, kind):
    lines = (syntax_directory / f"{kind}.scores").read_text().splitlines()
    scores = [line.split(": ")[1] for line in lines]
    assert min(map(float, scores)) > 85


def test_default_taggers_predict_expected_tags():
    def predict_tags(language, text, max_chunk_words=None):
        checkpoint = TaggerCheckpoint.load(DEFAULT_TAGGERS_DIRECTORY / language)
        tagger = checkpoint.build_tagger(DistributedContext(torch.device("cpu")))
        return [tagger.labels[tag] for tag in tagger.tag([text], max_chunk_words)[0]]

    assert predict_tags("en", "She reads a book.") == ["np", "(s:dcl\\np)/np", "np/n", "n", "."]
    chunks = ["NP2", "", "VN1", "PP3", "", "", "PONCT1"]
    assert predict_tags("fr", "Le chat dort dans la cuisine.", 3) == chunks


def test_eval_compares_all_retagging_modes_with_baseline(syntax_directory, toy_directory, capsys):
    syntax_bundle, baseline_bundle = syntax_directory / "bundle", toy_directory / "bundle"
    corpus = syntax_directory / "test"
    options = "--against", baseline_bundle, "--bleu", "--json"
    run_cli_in_process("eval", syntax_bundle, corpus, *options)
    report = json.loads(capsys.readouterr().out)
    assert "OnflyCCG" in report["signature"]
    pred, gt, baseline = report["interactive"]["against"].values()
    for system in (report["interactive"], pred, gt, baseline):
        assert system["by_length"]["all"]["wpa"]["value"] > 55 and system["bleu"] > 5
    assert gt["wpa"]["points"] < 0 and len(gt["by_length"]) == 2

    options = "--against", syntax_bundle, "--retagging", "gt"
    run_cli_in_process("eval", baseline_bundle, corpus, *options)
    output = " ".join(capsys.readouterr().out.split())
    assert "with chunker and supertagger, GT" in output and "PredCCG" not in output


def test_syntax_bundle_passes_against_itself(syntax_directory, capsys):
    bundle = syntax_directory / "bundle"
    options = "--against", bundle, "--first", 2, "--max-regression", 0, "--json"
    run_cli_in_process("eval", bundle, syntax_directory / "test", *options)
    (comparison,) = json.loads(capsys.readouterr().out)["comparisons"].values()
    assert comparison["corrections"]["wpa"]["difference"] == {"value": 0, "low": 0, "high": 0}


def test_markup_does_not_affect_wpa(syntax_directory, capsys):
    (syntax_directory / "marked.en").write_text("<b>cat</b> dog.")
    (syntax_directory / "marked.zz").write_text("<b>balumi</b> bekora.")
    (syntax_directory / "bare.en").write_text("cat dog.")
    (syntax_directory / "bare.zz").write_text("balumi bekora.")
    wpa_scores = []
    for name in ("marked", "bare"):
        options = "--retagging", "GT", "--json"
        run_cli_in_process("eval", syntax_directory / "bundle", syntax_directory / name, *options)
        report = json.loads(capsys.readouterr().out)
        wpa_scores.append(report["interactive"]["by_length"]["all"]["wpa"])
    assert wpa_scores[0] == wpa_scores[1]


def trace_decoder_tags(syntax_directory, monkeypatch, retagging, segment, prefix):
    """Return the supertags on the longest path decoded through `prefix`, and the hypothesis."""
    bundle, nodes = Bundle(syntax_directory / "bundle"), []
    translate = load_tagged_system(bundle, RuntimeOptions(Device.CPU), retagging)(segment)
    decode = TreeCache.decode

    def record_decoded_nodes(tree_cache, trees):
        nodes.extend(*trees.values())
        return decode(tree_cache, trees)

    with monkeypatch.context() as patch:
        patch.setattr(TreeCache, "decode", record_decoded_nodes)
        hypothesis = translate(segment.source, prefix)
    first_tag_id, labels = bundle.manifest.model.tags[TaggerKind.SUPERTAGGER]
    tree = nodes[0].tree
    assert all(node in nodes for node in tree.root.build_path(tree.hypothesis[1:]))
    assert max(tree.source.token_ids) >= bundle.manifest.model.tags[TaggerKind.CHUNKER].first
    tags = [
        labels[token_id - first_tag_id] for token_id in tree.hypothesis if token_id >= first_tag_id
    ]
    return tags, hypothesis


def test_onfly_mode_retags_decoder_input(syntax_directory, monkeypatch):
    """The model predicts a noun, and the user types a verb."""
    case = Segment("cat dog.", "kalebo bekora."), "kalebo"
    predicted, _ = trace_decoder_tags(syntax_directory, monkeypatch, RetaggingMode.PRED, *case)
    retagged, hypothesis = trace_decoder_tags(
        syntax_directory, monkeypatch, RetaggingMode.ONFLY, *case
    )
    assert predicted[:2] == ["n", "n"] and retagged[:2] == ["s\\np", "s\\np"]
    assert hypothesis.replace(".", "").replace(" ", "").isalpha()  # the output contains no tag


@pytest.mark.parametrize("next_word", ["kalebo", "dalino"])
def test_gt_mode_supplies_tag_of_next_word(syntax_directory, monkeypatch, next_word):
    segment = Segment("cat dog.", f"balumi {next_word}.")
    tags, _ = trace_decoder_tags(syntax_directory, monkeypatch, RetaggingMode.GT, segment, "balumi")
    assert next(tag for tag in tags if tag != "n") == SUPERTAGS[next_word[0]]


@pytest.mark.parametrize("retagging", RetaggingMode)
def test_tagged_system_handles_long_and_empty_text(syntax_directory, retagging):
    bundle = Bundle(syntax_directory / "bundle")
    system = load_tagged_system(bundle, RuntimeOptions(Device.CPU), retagging)
    long_segment = Segment("cat red runs. " * 60, "balumi dalino kalebo. " * 60)
    prefix = long_segment.target[: len(long_segment.target) // 2 - 1]
    assert "balumi" in system(long_segment)(long_segment.source, prefix)
    for segment in (Segment("cat " * 300, "balumi " * 300), Segment("\u200b.", "")):
        assert "/" not in system(segment)(segment.source, segment.target[:-8])


def test_serve_rejects_syntax_bundle(syntax_directory):
    error_line = get_error_line(run_cli("serve", syntax_directory / "bundle", "--port", 0))
    assert "none has beaten the plain model significantly" in error_line


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--syntax", "source"], "there is no chunker for en: make one"),
        (["--syntax", "full", "--tagger", "my-chunker"], "there is no supertagger for zz"),
        (["--syntax", "target", "--tagger", "my-chunker"], "chunker for en, which .* does not use"),
        (["--syntax", "source", "--tagger", "bundle"], "is not a tagger"),
        (["--tagger", "my-chunker"], "--tagger needs --syntax"),
        (["--syntax", "full", "--frozen"], "--syntax does not go with --frozen"),
        (["--syntax", "full", "--family", "masked"], "--syntax does not go with"),
    ],
)
def test_invalid_training_options_are_rejected_before_model_loading(
    syntax_directory, toy_directory, monkeypatch, options, message
):
    monkeypatch.chdir(syntax_directory)
    arguments = "train", toy_directory / "train", "--pair", "en-zz", "--out", "refused"
    backbone_options = [] if "masked" in options else ["--backbone", "missing"]
    with pytest.raises(WlacError, match=message):
        run_cli_in_process(*arguments, *backbone_options, *options)
