"""A bundle's current, previous and candidate versions, on bundles of one small part."""

import pytest

from helpers.processes import run_cli_in_process
from wlac.errors import WlacError
from wlac.runtime.bundle import (
    FORMAT_VERSION,
    Bundle,
    BundleVersions,
    Manifest,
    MaskedManifest,
    compute_sha256,
    format_manifest_fields,
)
from wlac.runtime.bundle_versions import (
    promote_candidate,
    publish_bundle,
    roll_back_version,
    set_candidate,
)


def export_content(directory, content, pair=("en", "de")):
    files = {"part.bin": compute_sha256(content), "shared.bin": compute_sha256(b"shared")}
    model = MaskedManifest(add_p_b=True)
    manifest = Manifest(pair=pair, backbone=None, model=model, precisions=[], files=files)
    with publish_bundle(directory) as staging_directory:
        (staging_directory / manifest.get_file_name("part.bin")).write_bytes(content)
        (staging_directory / manifest.get_file_name("shared.bin")).write_bytes(b"shared")
        BundleVersions(current=format_manifest_fields(manifest)).write(staging_directory)
    return directory


def read_state(directory):
    """Return the content of the current, previous and candidate versions, and the percent."""
    versions = BundleVersions.read(directory)
    manifests = (versions.current, versions.previous, versions.candidate)
    contents = [fields and Bundle(directory, fields).read_part("part.bin") for fields in manifests]
    assert len(list(directory.glob("*.bin"))) == len(set(filter(None, contents))) + 1
    return *contents, versions.candidate_percent


def test_export_keeps_one_previous_version(tmp_path):
    for content in (b"1", b"2", b"3", b"3"):
        directory = export_content(tmp_path / "served", content)
    assert read_state(directory) == (b"3", b"2", None, 0)


def test_rollback_can_be_undone_and_is_not_repeated(tmp_path):
    directory = export_content(export_content(tmp_path / "served", b"1"), b"2")
    roll_back_version(directory)
    assert read_state(directory) == (b"1", None, b"2", 0)
    with pytest.raises(WlacError, match="no previous version"):
        roll_back_version(directory)
    promote_candidate(directory)
    assert read_state(directory) == (b"2", b"1", None, 0)


def test_rollback_withdraws_canary_first(tmp_path):
    directory = export_content(export_content(tmp_path / "served", b"1"), b"2")
    candidate_directory = export_content(tmp_path / "new", b"3")
    candidate_name = Bundle(candidate_directory).manifest.name
    set_candidate(directory, candidate_directory, 10)
    assert read_state(directory) == (b"2", b"1", b"3", 10)
    roll_back_version(directory, candidate_name)
    roll_back_version(directory, candidate_name)
    with pytest.raises(WlacError, match=r"would withdraw .*, not other"):
        roll_back_version(directory, "other")
    assert read_state(directory) == (b"2", b"1", b"3", 0)
    assert read_state(candidate_directory) == (b"3", None, None, 0)


def test_damaged_version_never_becomes_current(tmp_path):
    directory = export_content(tmp_path / "served", b"1")
    (part_path,) = directory.glob("*-part.bin")
    export_content(directory, b"2")
    part_path.write_bytes(b"damaged")
    with pytest.raises(WlacError, match="fails its checksum"):
        roll_back_version(directory)
    assert Bundle(directory).read_part("part.bin") == b"2"


def test_repeated_promotion_changes_nothing(tmp_path):
    directory = export_content(tmp_path / "served", b"1")
    set_candidate(directory, export_content(tmp_path / "new", b"2"), 10)
    for _ in range(2):
        promote_candidate(directory, Bundle(tmp_path / "new").manifest.name)
    assert read_state(directory) == (b"2", b"1", None, 0)


def test_edited_manifest_can_be_rolled_back_and_not_restored(tmp_path):
    directory = export_content(export_content(tmp_path / "served", b"1"), b"2")
    versions = BundleVersions.read(directory)
    versions.current["backbone"] = "edited"
    versions.write(directory)
    run_cli_in_process("bundle", "rollback", directory)
    for restore in (promote_candidate, lambda directory: set_candidate(directory, None, 10)):
        with pytest.raises(WlacError, match="fails its checksum"):
            restore(directory)
    assert Bundle(directory).read_part("part.bin") == b"1"


def test_withdrawn_version_of_another_pair_gets_no_clients(tmp_path):
    directory = export_content(export_content(tmp_path / "served", b"1"), b"2", ("en", "fr"))
    roll_back_version(directory)
    with pytest.raises(WlacError, match="is for en-fr"):
        set_candidate(directory, None, 10)


def test_candidate_of_a_newer_format_does_not_open(tmp_path):
    bundle = Bundle(export_content(tmp_path / "served", b"1"))
    manifest = bundle.manifest.model_copy(update={"format": FORMAT_VERSION + 1})
    with pytest.raises(WlacError, match="upgrade wlac"):
        Bundle(bundle.directory, format_manifest_fields(manifest))


def test_next_change_deletes_the_parts_of_a_killed_export(tmp_path):
    directory = export_content(tmp_path / "served", b"1")
    for file_name in ("0123abcd-part.bin", "20270108-notes.txt"):
        (directory / file_name).touch()
    assert read_state(export_content(directory, b"2")) == (b"2", b"1", None, 0)
    assert (directory / "20270108-notes.txt").exists()


def test_invalid_candidate_changes_nothing(tmp_path):
    directory = export_content(tmp_path / "served", b"1")
    sources_by_message = {
        "is for en-fr": export_content(tmp_path / "french", b"2", ("en", "fr")),
        "already the current": directory,
        "has no candidate": None,
        "not a bundle": tmp_path,
    }
    for message, source_directory in sources_by_message.items():
        with pytest.raises(WlacError, match=message):
            set_candidate(directory, source_directory, 10)
    assert read_state(directory) == (b"1", None, None, 0)


def test_commands_change_and_list_versions(tmp_path, capsys):
    directory = export_content(tmp_path / "served", b"1")
    run_cli_in_process("bundle", "canary", directory, export_content(tmp_path / "new", b"2"))
    assert f"{Bundle(tmp_path / 'new').manifest.name} for 10% of" in capsys.readouterr().out
    run_cli_in_process("bundle", "canary", directory, "--percent", 50)
    assert read_state(directory) == (b"1", None, b"2", 50)
    run_cli_in_process("bundle", "promote", directory)
    assert read_state(directory) == (b"2", b"1", None, 0)
    run_cli_in_process("bundle", "rollback", directory)
    assert read_state(directory) == (b"1", None, b"2", 0)
