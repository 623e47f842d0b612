"""`wlac eval --job`."""

import json

from helpers.processes import run_cli_in_process


def test_job_gains_only_from_earlier_segments(bundle, tmp_path, capsys):
    repeated = "Clean the filter with water.\tSpülen Sie die Siebkartusche mit Wasser.\n"
    reports = []
    for first_line in (repeated, "The house is old.\tDas Haus ist alt.\n"):
        (path := tmp_path / "job.tsv").write_text(first_line + repeated)
        run_cli_in_process("eval", bundle.directory, path, "--job", "--bleu", "--json")
        reports.append(json.loads(capsys.readouterr().out)["job"])
    repeated_report, novel_report = reports
    assert repeated_report["segments"] == 1
    assert repeated_report["keystrokes_saved"][1]["value"] == 70  # 12 keys for 40 characters
    assert repeated_report["bleu"][0] < 50 < 99.9 < repeated_report["bleu"][1]
    assert novel_report["keystroke_gain"]["value"] < 5 < repeated_report["keystroke_gain"]["value"]
