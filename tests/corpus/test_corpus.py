import gzip
import json
import lzma
from collections import Counter
from compression import zstd
from random import Random

import pytest

from wlac.corpus.benchmark import read_benchmark
from wlac.corpus.cloze import sample_cloze
from wlac.corpus.encoded import EncodedCorpus, encode_corpus
from wlac.corpus.loader import Corpus
from wlac.corpus.parallel import Segment
from wlac.corpus.simulation import simulate_caret_request, simulate_gap_request
from wlac.corpus.vocabulary import UNKNOWN_ID, WordVocabulary
from wlac.errors import WlacError
from wlac.text.languages import LanguagePair
from wlac.text.words import is_completion

LANGUAGE_PAIR = LanguagePair("en", "de")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.de", "Tür\n\nÖl\n".encode()),
        ("c.DE", "\ufeffTür \r\n\r\nÖl".encode()),
        ("c.de", "Tu\u0308r\n\nÖl\n\n\n".encode()),
        ("c.de", "Tür\r\rÖl".encode("utf-16")),
        ("c.de.xz", lzma.compress("Tür\n\nÖl\n".encode())),
        ("c.de.gz", gzip.compress("Tür\n\nÖl\n".encode())),
        ("c.de.zst", zstd.compress("Tür\n\nÖl\n".encode())),
    ],
    ids=["clean", "windows", "decomposed", "utf-16", "xz", "gz", "zst"],
)
def test_parallel_text_loads_in_any_encoding_or_compression(tmp_path, name, content):
    (tmp_path / "c.en").write_text("door\nuntranslated\noil\n")
    (tmp_path / name).write_bytes(content)
    assert list(Corpus(tmp_path / "c", LANGUAGE_PAIR)) == [("door", "Tür"), ("oil", "Öl")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.de", b"eins\nzwei\n", r"c\.en has 1 lines but .*c\.de has 2"),
        ("c.de", b"...\n", "no pair of segments"),
        ("c.de", "Tür".encode("cp1252"), r"c\.de is not UTF-8"),
        ("c.de.xz", b"eins", r"cannot read .*c\.de\.xz"),
        ("c.fr", b"un", r"there is no .*c\.de"),
    ],
)
def test_invalid_parallel_text_error_names_cause(tmp_path, name, content, message):
    (tmp_path / "c.en").write_text("one\n")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(WlacError, match=message):
        Corpus(tmp_path / "c", LANGUAGE_PAIR)


def test_invalid_benchmark_error_names_line_and_field(tmp_path):
    valid_line = (
        '{"src": "a", "context_type": "post_editing", "typed_seq": "b", "target": "bc"}\n\n'
    )
    path = tmp_path / "b.jsonl"
    path.write_text(valid_line)
    assert [sample.gap for sample in read_benchmark(path)] == [False]
    path.write_text(valid_line + valid_line.replace("typed_seq", "typed"))
    with pytest.raises(WlacError, match="line 3: typed_seq"):
        read_benchmark(path)


def test_simulated_requests_are_consistent_with_target():
    target, random = "Er sagte: „Die E-Mail kam um 3,5 Tage zu spät.“", Random(0)
    context_types, long_prefix_count = set(), 0
    for _ in range(500):
        caret_request = simulate_caret_request(target, random)
        gap_request = simulate_gap_request(target, random)
        assert target.startswith(caret_request.caret.left + caret_request.word)
        assert target.startswith(gap_request.caret.left) and target.endswith(
            gap_request.caret.right
        )
        gap_start = len(gap_request.caret.left)
        gap_end = len(target) - len(gap_request.caret.right)
        assert gap_request.word in target[gap_start:gap_end]
        assert is_completion(caret_request.caret.typed_prefix, caret_request.word)
        assert is_completion(gap_request.caret.typed_prefix, gap_request.word)
        context_types.add((bool(gap_request.caret.left), bool(gap_request.caret.right)))
        long_prefix_count += 2 * len(gap_request.caret.typed_prefix) > len(gap_request.word)
    assert len(context_types) == 4
    assert long_prefix_count > 50


def test_official_and_wmt22_benchmark_formats_load(tmp_path):
    official = {"src": "the re ##at##-##at## election &quot; x &amp; y", "typed_seq": "w"}
    official |= {"context_type": "prefix", "left_context": "e ##AT##-##AT## mail", "target": "wahl"}
    wmt22 = {"src": "The Council ,", "context_type": "zero_context", "left_context": ""}
    wmt22 |= {"right_context": "", "typed_seq": "a", "target": "安全", "segment_id": "7"}
    path = tmp_path / "samples.json"
    path.write_text(f"{json.dumps(official)}\n{json.dumps(wmt22)}\n")
    first, second = read_benchmark(path)
    assert (first.src, first.left_context) == ('the re-election " x & y', "e-mail")
    assert (second.target, second.gap) == ("安全", True)


def test_encoded_corpus_counts_words_and_builds_vocabulary(tmp_path):
    segments = [
        ("The e-mail.", "Die E-Mail."),
        ("x " * 200, "zu lang"),
        ("The door", "Zu, die Tür"),
    ]
    encode_corpus([Segment(*segment) for segment in segments], LANGUAGE_PAIR, tmp_path)
    corpus = EncodedCorpus(tmp_path)
    assert len(corpus) == 2
    assert [corpus.word_types[word_id] for word_id in corpus[1][1]] == ["Zu", ",", "die", "Tür"]
    source_counts, target_counts = corpus.count_word_tokens()
    assert (source_counts["The"], target_counts["die"], target_counts["Tür"]) == (2, 2, 1)

    vocabulary = WordVocabulary.from_counts(LANGUAGE_PAIR, source_counts, target_counts)
    assert vocabulary.words == ["die", "E", "Mail", "Tür", "Zu"]
    assert vocabulary.find_prefix_range("t") == vocabulary.find_prefix_range("TÜ") == (3, 4)
    assert vocabulary.encode(["MAIL", "lang"]) == [*vocabulary.encode(["mail"]), UNKNOWN_ID]
    assert WordVocabulary.from_bytes(vocabulary.to_bytes()) == vocabulary


def test_cloze_position_probabilities_match_sampled_frequencies():
    random, actual, expected, context_types = Random(0), Counter(), Counter(), set()
    for _ in range(30_000):
        cloze = sample_cloze([5, 2, 0, 6, 7, 4], random)
        assert cloze.left_end <= cloze.target_index < cloze.right_start and cloze.target_index != 2
        assert cloze.gap or cloze.left_end == cloze.target_index
        context = (cloze.gap, cloze.left_end > 0, cloze.right_start < 6)
        context_types.add(context)
        actual[context, cloze.target_index] += 1
        for index, probability in cloze.position_probabilities.items():
            expected[context, index] += probability
    assert len(context_types) == 8
    for key, count in expected.items():
        assert abs(actual[key] - count) < 4 * count**0.5
