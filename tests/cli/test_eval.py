"""How `wlac eval` selects its model and its samples."""

import json

import pytest

from helpers.completion_requests import SEGMENTS
from helpers.processes import run_cli_in_process
from wlac.cli import evaluate
from wlac.errors import WlacError


def write_samples(path, segments):
    """Write each segment's last word, once per context type, grouped by type as GWLAN's files are."""
    rows = [
        {"src": source, "context_type": context_type, "left_context": left}
        | {"typed_seq": word[0], "target": word.strip('.“"')}
        for context_type in ("prefix_decoding", "post_editing")
        for source, target in segments
        for left, _, word in [target.rpartition(" ")]
    ]
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def test_pair_selects_default_model_and_first_samples_every_context_type(
    bundle, tmp_path, monkeypatch, capsys
):
    bundles = {("en", "de"): bundle.directory}
    monkeypatch.setattr(evaluate, "get_or_export_bundle", lambda _, pair, *__: bundles[pair])
    path = write_samples(tmp_path / "dev.jsonl", SEGMENTS)

    run_cli_in_process("eval", "--pair", "en-de", path, "--first", 3, "--json")

    by_context = json.loads(capsys.readouterr().out)["accuracy"]["by_context"]
    counts = {name: metrics["samples"] for name, metrics in by_context.items()}
    assert counts == {"prefix_decoding": 2, "post_editing": 1, "overall": 3}


def test_wrong_direction_is_refused(bundle, tmp_path):
    swapped = [(target, source) for source, target in SEGMENTS] * 2
    for index, language in enumerate(("en", "de")):
        (tmp_path / f"dev.{language}").write_text("\n".join(row[index] for row in swapped))
    for path in (write_samples(tmp_path / "dev.jsonl", swapped), tmp_path / "dev"):
        with pytest.raises(WlacError, match="is not en-de: its sources look more like de"):
            run_cli_in_process("eval", bundle.directory, path)


def test_pair_must_match_bundle(bundle, tmp_path):
    with pytest.raises(WlacError, match=r"--pair is de-en, but .* is for en-de"):
        run_cli_in_process("eval", bundle.directory, tmp_path / "dev", "--pair", "de-en")
    with pytest.raises(WlacError, match="expected a bundle and then the data"):
        run_cli_in_process("eval", bundle.directory)
