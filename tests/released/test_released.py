"""Files written by release 0.1.0 still load, with the same contents and the same suggestions."""

import json

import pytest
import torch
from safetensors.torch import load_file

from helpers.processes import run_cli_in_process
from helpers.release_fixtures import RECORDED_RESULTS, extract_fixtures
from helpers.toy_models import WORD_TRANSLATIONS
from wlac.completion.model_loader import load_model
from wlac.completion.request import BaseCompletionRequest
from wlac.formats.entries import Entry, MemoryUnit
from wlac.models.distributed import DistributedContext
from wlac.models.guided.checkpoint import GuidedCheckpoint
from wlac.models.masked.checkpoint import MaskedCheckpoint
from wlac.models.syntax.tagger import TaggerCheckpoint
from wlac.projects.repository import ProjectRepository
from wlac.projects.snapshot import SnapshotProvider
from wlac.runtime.bundle import Bundle, Precision
from wlac.runtime.options import Device, RuntimeOptions
from wlac.text.languages import LanguagePair

FAMILIES = ["guided", "masked"]
# The rounding of int8 and fp16 kernels depends on the CPU.
TOLERANCES = {Precision.INT8: 0.03, Precision.FP16: 5e-3, Precision.FP32: 1e-4}
PROJECT = "Müller & Co"
EN_DE, EN_ZZ = LanguagePair("en", "de"), LanguagePair("en", "zz")


@pytest.fixture
def release_directory(tmp_path):
    """The release's files, extracted for each test because opening a project may migrate it."""
    return extract_fixtures(tmp_path / "stored")


def get_suggestions(engine, **fields):
    return engine.complete(BaseCompletionRequest(**fields).build_query(engine)).suggestions


def assert_recorded_suggestions(engine, family, precision):
    responses = RECORDED_RESULTS["answers"][family][precision]
    for request, expected in zip(RECORDED_RESULTS["requests"], responses, strict=True):
        suggestions = get_suggestions(engine, **request)
        assert suggestions[0].text == next(iter(expected))
        actual = {word.text: word.confidence for word in suggestions}
        for word in actual | expected:  # near-ties may swap the last, improbable candidates
            difference = actual.get(word, 0) - expected.get(word, 0)
            assert abs(difference) < TOLERANCES[precision], (request, word)


def assert_same_tensors(module, expected):
    actual = module.state_dict()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_dtype=False)


@pytest.mark.parametrize("use_device_buffers", [False, True])
@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize("family", FAMILIES)
def test_bundle_returns_recorded_suggestions(
    release_directory, family, precision, use_device_buffers
):
    bundle = Bundle(release_directory / f"{family}-bundle")
    options = RuntimeOptions(Device.CPU, precision, use_device_buffers=use_device_buffers)
    model = load_model(bundle, options)
    assert (model.manifest.pair, model.precision) == (EN_ZZ, precision)
    assert_recorded_suggestions(model.engine, family, precision)


def test_fine_tuned_checkpoint_loads_all_tensors(release_directory):
    directory = release_directory / "guided-checkpoint"
    heads, layers = (load_file(directory / f"{name}.safetensors") for name in ("heads", "adapted"))
    checkpoint = GuidedCheckpoint.load(directory)
    expected_token_ids = layers.pop("pieces").tolist()
    assert (checkpoint.pair, checkpoint.fine_tuned_token_ids) == (EN_ZZ, expected_token_ids)
    assert_same_tensors(checkpoint.heads, heads)
    assert_same_tensors(checkpoint.trainable_modules, layers)


def test_hub_checkpoint_preserves_backbone_revision(release_directory):
    heads = load_file(release_directory / "hub-checkpoint" / "heads.safetensors")
    checkpoint = GuidedCheckpoint.load(release_directory / "hub-checkpoint")
    assert (checkpoint.pair, checkpoint.backbone.name) == (EN_DE, "google-t5/t5-small")
    assert checkpoint.backbone.revision == "df1b051c49625cf57a3d0d8d3863ed4d13564fe4"
    assert checkpoint.fine_tuned_token_ids is None
    assert_same_tensors(checkpoint.heads, heads)


def test_masked_checkpoint_loads_config_and_all_tensors(release_directory):
    directory = release_directory / "masked-checkpoint"
    config = json.loads((directory / "checkpoint.json").read_text())["model"]["recipe"]
    p_b, energy = (load_file(directory / f"{name}.safetensors") for name in ("p_b", "energy"))
    checkpoint = MaskedCheckpoint.load(directory)
    assert checkpoint.config.model_dump(mode="json").items() >= config.items()
    assert_same_tensors(checkpoint.load_p_b_model(), p_b)
    assert_same_tensors(checkpoint.load_energy_model(), energy)
    assert_recorded_suggestions(checkpoint.build_completer(), "masked", Precision.FP32)
    suggestions = get_suggestions(checkpoint.build_completer(), source="cat runs.", limit=50)
    assert {word.text.lower() for word in suggestions} >= set(WORD_TRANSLATIONS.values())


@pytest.mark.slow
def test_export_over_released_bundle_returns_recorded_suggestions(release_directory):
    checkpoint = release_directory / "guided-checkpoint"
    directory = release_directory / "guided-bundle"
    run_cli_in_process("export", checkpoint, "--out", directory, "--precision", "fp32")
    assert Bundle(directory).manifest.precisions == [Precision.FP32]
    model = load_model(Bundle(directory), RuntimeOptions(Device.CPU))
    assert_recorded_suggestions(model.engine, "guided", Precision.FP32)


@pytest.mark.parametrize("kind", ["chunker", "supertagger"])
def test_tagger_predicts_recorded_tags(release_directory, kind):
    recorded = RECORDED_RESULTS["taggers"][kind]
    head = load_file(release_directory / kind / "head.safetensors")
    checkpoint = TaggerCheckpoint.load(release_directory / kind)
    assert_same_tensors(checkpoint.network.head, head)
    tagger = checkpoint.build_tagger(DistributedContext(torch.device("cpu")))
    assert (checkpoint.metadata.kind, tagger.labels) == (kind, recorded["labels"])
    (indices,) = tagger.tag([recorded["text"]], None)
    assert [tagger.labels[index] for index in indices] == recorded["tags"]


def test_project_preserves_segments_and_terms(release_directory):
    projects = ProjectRepository(release_directory / "data")
    assert projects.list_names() == [PROJECT]
    assert projects.count_entries(PROJECT) == [("en-de", 3, 4), ("en-zz", 2, 3)]
    assert list(projects.iter_segments(PROJECT, EN_DE)) == [
        MemoryUnit("Clean the <b>filter</b> with water.", "Spülen Sie die <b>Siebkartusche</b> mit Wasser."),
        MemoryUnit("Close the lid.", "Schließen Sie den Deckel."),
        MemoryUnit("Tighten the screw.", "Ziehen Sie die Quetschmuffe fest."),
    ]  # fmt: skip
    assert list(projects.iter_segments(PROJECT, EN_ZZ)) == [
        MemoryUnit("old dog sings.", "dirosa barune kimado."),
        MemoryUnit("new bird sleeps.", "dokemi binado kuzeta."),
    ]
    term_sources = sorted(term.source for term in projects.list_terms(PROJECT, EN_DE))
    assert term_sources == ["", "folder", "folder", "user interface"]
    assert sorted(term.source for term in projects.list_terms(PROJECT, EN_ZZ)) == ["", "cat", "cat"]


def test_project_deduplicates_imports_and_replaces_confirmed_segments(release_directory):
    projects = ProjectRepository(release_directory / "data")
    unit = MemoryUnit("Close the lid.", "Schließen Sie den Deckel.", "en-US", "de-DE")
    assert projects.add_segments(PROJECT, EN_DE, [unit]) == 0
    terms = [Entry("folder", "Ablage"), Entry("folder", "Ordner", forbidden=True)]
    assert projects.add_terms(PROJECT, EN_DE, terms) == 0
    # Format 1 did not store the region with which a segment was confirmed.
    unit = MemoryUnit("Tighten the screw.", "Ziehen Sie die Schraube fest.", "", "de-DE")
    projects.confirm_segment(PROJECT, EN_DE, "job-1", unit)
    targets = [entry.target for entry in projects.iter_segments(PROJECT, EN_DE)]
    assert targets[1:] == ["Schließen Sie den Deckel.", "Ziehen Sie die Schraube fest."]


def assert_project_is_used(model, release_directory, expected_words, forbidden_words):
    snapshots = SnapshotProvider(ProjectRepository(release_directory / "data"))
    snapshot = snapshots.take_snapshot(PROJECT, model.manifest.pair)
    project_engine = model.engine.bind_project(snapshot)
    for source, left, text, origin in expected_words:
        suggestions = get_suggestions(project_engine, source=source, left=left)
        assert suggestions[0].origin == origin  # possibly an inflection of `text`
        assert (text, origin) in [(word.text, word.origin) for word in suggestions]
    for source, left, text in forbidden_words:
        for engine, is_suggested in ((model.engine, True), (project_engine, False)):
            words = [word.text for word in get_suggestions(engine, source=source, left=left)]
            assert (text in words) is is_suggested


def test_project_reranks_en_zz_suggestions(release_directory):
    expected_words = [
        ("old dog sings.", "dirosa bar", "barune", "memory"),
        ("new bird sleeps.", "dokemi binado ku", "kuzeta", "memory"),
        ("cat runs.", "b", "Bazumo", "glossary"),
    ]
    forbidden_words = [("cat runs.", "b", "balumi"), ("dog eats.", "bekora k", "korune")]
    model = load_model(Bundle(release_directory / "guided-bundle"), RuntimeOptions(Device.CPU))
    assert_project_is_used(model, release_directory, expected_words, forbidden_words)


def test_project_reranks_en_de_suggestions(release_directory, int8_model):
    expected_words = [
        ("Clean the filter with water.", "Spülen Sie die S", "Siebkartusche", "memory"),
        ("Tighten the screw.", "Ziehen Sie die Q", "Quetschmuffe", "memory"),
        ("Open the folder.", "Öffnen Sie die Ab", "Ablage", "glossary"),
        ("The user interface is new.", "Die gr", "graphische Oberfläche", "glossary"),
    ]
    forbidden_words = [
        ("Open the folders.", "Öffnen Sie die O", "Ordner"),
        ("Start the computer.", "Starten Sie den C", "Computer"),
    ]
    assert_project_is_used(int8_model, release_directory, expected_words, forbidden_words)
