"""The table of default backbones, and the errors for a pair or a model that is unavailable."""

import re
from pathlib import Path

import pytest

from helpers.processes import run_cli_in_process
from wlac.errors import WlacError
from wlac.export.vocabulary import load_word_frequencies
from wlac.models.backbones import repository
from wlac.models.backbones.marian import select_language_token
from wlac.models.backbones.pretrained import load_pretrained
from wlac.models.defaults import get_default_backbone
from wlac.models.pairs import DEFAULT_BACKBONES
from wlac.text.languages import LanguagePair, parse_language_pair
from wlac.text.typography import get_typography

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("pair", "name", "target_codes", "expected_code"),
    [
        ("fr-it", "tc-big-itc-itc", "ast cat fra frm ita lad mol pob por ron scn spa", "ita"),
        ("pt-es", "tc-big-itc-itc", "ast cat fra frm ita lad mol pob por ron scn spa", "spa"),
        ("en-pt", "tc-big-en-pt", "pob por", "por"),
        ("en-pl", "en-zlw", "ces csb_Latn dsb hsb pol", "pol"),
        ("en-lt", "en-bat", "lav lit ltg prg_Latn sgs", "lit"),
        ("en-lv", "en-bat", "ltg lav lit prg_Latn sgs", "lav"),
        ("en-nb", "en-gmq", "dan fao isl nno nob_Hebr nob non_Latn swe", "nob"),
        ("en-no", "en-gmq", "dan fao isl nno nob_Hebr nob non_Latn swe", "nob"),
        ("en-hr", "en-sla", "bos_Latn bul ces hrv mkd slv srp_Cyrl srp_Latn", "hrv"),
        ("en-zh", "en-zh", "cjy_Hans cmn cmn_Hant cmn_Hans gan lzh nan wuu yue", "cmn_Hans"),
        ("en-tr", "tc-big-en-tr", "", None),
        ("el-en", "grk-en", "", None),
        ("pt-en", "roa-en", "", None),
        ("tr-en", "tr-en", "", None),
    ],
)
def test_pair_selects_its_model_and_language_token(pair, name, target_codes, expected_code):
    pair = parse_language_pair(pair)
    assert get_default_backbone(pair) == f"Helsinki-NLP/opus-mt-{name}"
    source_code, target_code = name.split("-")[-2:]
    token_names = ["</s>", *(f">>{code}<<" for code in target_codes.split())]
    tokenizer_config = {"source_lang": source_code, "target_lang": target_code}
    token_ids = select_language_token(name, tokenizer_config, token_names, pair)
    assert [token_names[token_id][2:-2] for token_id in token_ids] == [expected_code][: len(target_codes)]  # fmt: skip


def test_pair_without_a_model_is_refused_before_any_export(tmp_path):
    message = r"translates en-ja.*from en into ar, bg, .*into ja from no language.*--backbone"
    with pytest.raises(WlacError, match=message):
        run_cli_in_process("serve", "--pair", "en-ja", "--cache-dir", tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("pair", "ending"),
    [
        ("de-en", r"try the backbone google/flan-t5-base \(measured\)$"),
        ("en-de", r"try the backbone google-t5/t5-base \(measured\)$"),
        ("en-it", r"pass a local directory\.$"),
    ],
)
def test_failed_download_names_a_measured_backbone(monkeypatch, pair, ending):
    def refuse_download(*_, **__):
        raise OSError("403 Forbidden")

    monkeypatch.setattr(repository, "hf_hub_download", refuse_download)
    pair = parse_language_pair(pair)
    with pytest.raises(WlacError, match=f"403 Forbidden.*{ending}"):
        load_pretrained(get_default_backbone(pair), pair)


def test_pairs_command_lists_the_pairs_of_a_language(capsys):
    run_cli_in_process("pairs", "RO")
    assert [line.split() for line in capsys.readouterr().out.splitlines()[1:]] == [
        ["en-ro", "google-t5/t5-small", "google-t5/t5-small"],
        ["ro-en", "Helsinki-NLP/opus-mt-roa-en", "none"],
    ]
    with pytest.raises(WlacError, match="'xx'"):
        run_cli_in_process("pairs", "xx")


def test_every_pair_in_the_documentation_has_a_default_backbone():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    text = "".join(page.read_text() for page in pages)
    pairs = set(re.findall(r"--pair[ =]([a-z]+-[a-z]+)", text))
    assert "fr-it" in pairs and pairs <= set(DEFAULT_BACKBONES)


def test_every_target_language_has_quotation_marks():
    targets = {LanguagePair(*pair.split("-")).target for pair in DEFAULT_BACKBONES}
    # Arabic and Hebrew text mostly has ASCII marks.
    assert {target for target in targets if not get_typography(target)} == {"ar", "he"}


@pytest.mark.parametrize(("language", "word"), [("no", "ikke"), ("hr", "što"), ("tl", "ang")])
def test_word_frequencies_are_found_under_another_code(language, word):
    assert load_word_frequencies(language)[word] > 1e-3
