import pytest

from wlac.errors import WlacError
from wlac.evaluation.formality import MarkedSegment, evaluate_formality, read_marked_segments

SOURCE = "Do you have your key?"
FORMAL = "[F]Haben Sie[/F] [F]Ihren[/F] Schlüssel?"
INFORMAL = "[F]Hast du[/F] [F]deinen[/F] Schlüssel?"


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Besitzen Sie einen Schlüssel?", {"formal"}),
        ("Hast du einen?", {"informal"}),
        ("Haben du deinen Schlüssel?", {"informal"}),
        ("Hast du Ihren Schlüssel?", {"formal", "informal"}),
        ("Ist der Schlüssel durchsichtig?", set()),
    ],
)
def test_output_is_classified_by_marked_words(output, expected):
    segment = MarkedSegment(SOURCE, {"formal": FORMAL, "informal": INFORMAL})
    assert segment.find_formalities(output) == expected


def test_report_compares_each_formality_with_none(int8_model, tmp_path):
    for name, text in [("a.en", SOURCE), ("a.marked", FORMAL), ("b.marked", INFORMAL)]:
        (tmp_path / name).write_text(f"{text}\n", encoding="utf-8")
    segments = read_marked_segments([tmp_path / "a", tmp_path / "b"], "en")
    reports = evaluate_formality(int8_model.engine, segments)
    assert [report.requested.continuations.correct for report in reports.values()] == [1, 1]
    informal = reports["informal"]
    assert (informal.baseline.continuations.correct, informal.requested.suggestions.correct) == (
        0,
        1,
    )
    assert informal.requested.bleu > informal.baseline.bleu
    with pytest.raises(WlacError, match=r"c\.marked"):
        read_marked_segments([tmp_path / "a", tmp_path / "c"], "en")
