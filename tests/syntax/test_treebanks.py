"""Treebank parsing, chunk extraction, and interleaving of tags with subword tokens."""

import gzip
import re
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wlac.errors import WlacError
from wlac.syntax.config import TaggerKind
from wlac.syntax.metrics import evaluate_tagger
from wlac.syntax.tagging import Tagger, align_tokens_to_words, interleave_tags
from wlac.syntax.treebanks import read_treebank
from wlac.syntax.trees import (
    INSIDE_TAG,
    MAX_CHUNK_WORDS,
    extract_chunk_tags,
    extract_supertags,
    find_word_spans,
    parse_chunk_size,
)

BRACKETED_TREE = "( (SENT (NP-SUJ (DET L') (NC eau)) (VN (V coule)) (PP-MOD (P à_travers) (NP (DET le) (NC pré))) (PONCT .)))\n"
SUPERTAG_ROWS = "I\tnp\ndo\taux\nn't\tneg\nlike\ts/np\nice~cream\tn\n.\t.\n\n"


@pytest.fixture
def treebank_reader(tmp_path):
    def round_trip_treebank(kind, content, column=None, name="treebank"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_treebank(tmp_path / name, kind, column)

    return round_trip_treebank


@pytest.mark.parametrize(
    ("max_chunk_words", "expected"),
    [
        (1, "DET1 NC1 VN1 P1 P1 DET1 NC1 PONCT1"),
        (2, "NP2 - VN1 P2 - NP2 - PONCT1"),
        (4, "NP2 - VN1 PP4 - - - PONCT1"),
    ],
)
def test_chunks_are_maximal_subtrees_within_size_limit(treebank_reader, max_chunk_words, expected):
    (sentence,) = treebank_reader(TaggerKind.CHUNKER, BRACKETED_TREE)
    assert sentence.text == "L'eau coule à travers le pré."
    assert " ".join(tag or "-" for tag in extract_chunk_tags(sentence, max_chunk_words)) == expected


def test_words_inherit_supertags_from_treebank_tokens(treebank_reader):
    (sentence,) = treebank_reader(TaggerKind.SUPERTAGGER, SUPERTAG_ROWS)
    assert sentence.text == "I don't like ice cream."
    assert extract_supertags(sentence) == ["np", "aux", "neg", "s/np", "n", "n", "."]


@pytest.mark.parametrize(
    "content",
    [
        BRACKETED_TREE.replace(" (", "\n    ("),
        BRACKETED_TREE.replace("( (", "(ROOT ("),
        BRACKETED_TREE[2:-2],
        BRACKETED_TREE.replace("(VN", "(NP (-NONE- *T*-1)) (VN"),
        "# My trees (2 of them)\n\n" + BRACKETED_TREE,
        BRACKETED_TREE.replace("\n", "\r\n").encode("utf-8-sig"),
        BRACKETED_TREE.encode("utf-16"),
    ],
)
def test_tree_format_variants_parse_identically(treebank_reader, content):
    assert treebank_reader(TaggerKind.CHUNKER, content) == treebank_reader(
        TaggerKind.CHUNKER, BRACKETED_TREE
    )


def test_column_format_variants_parse_identically(treebank_reader):
    expected = treebank_reader(TaggerKind.SUPERTAGGER, SUPERTAG_ROWS)
    wide = "# sent_id = 1\n" + SUPERTAG_ROWS.replace("\t", "\ta\tb\tc\t")
    quoted = re.sub(r"[^\t\n]+", r'"\g<0>"', SUPERTAG_ROWS)
    variants = (
        quoted,
        SUPERTAG_ROWS.replace("\t", "  "),
        SUPERTAG_ROWS.strip(),
        "\n\n" + SUPERTAG_ROWS + "\t\n",
        wide,
    )
    for content in variants:
        assert treebank_reader(TaggerKind.SUPERTAGGER, content) == expected
    three_columns = SUPERTAG_ROWS.replace("\t", "\tpos\t")
    assert treebank_reader(TaggerKind.SUPERTAGGER, three_columns, column=3) == expected
    compressed = gzip.compress(SUPERTAG_ROWS.encode())
    assert treebank_reader(TaggerKind.SUPERTAGGER, compressed, name="rows.gz") == expected


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [
        (TaggerKind.CHUNKER, "", "has no sentences"),
        (TaggerKind.CHUNKER, BRACKETED_TREE + BRACKETED_TREE[:-2], "line 2: this tree lacks a closing bracket"),
        (TaggerKind.CHUNKER, BRACKETED_TREE[:-2] + "\n" + BRACKETED_TREE, "line 2: the tree from line 1 is open"),
        (TaggerKind.CHUNKER, BRACKETED_TREE[:-1] + ")", r"line 1: `\)` is outside any tree"),
        (TaggerKind.CHUNKER, "(NP le pré)", "each word of this NP needs its own"),
        (TaggerKind.CHUNKER, "(A " * 10_000, "nests over 100 deep"),
        (TaggerKind.CHUNKER, "(S " + "(N a)" * 501 + ")", "over 500 tokens"),
        (TaggerKind.CHUNKER, SUPERTAG_ROWS, "`I` is outside any tree"),
        (TaggerKind.CHUNKER, BRACKETED_TREE.encode("cp1252"), "not UTF-8"),
        (TaggerKind.SUPERTAGGER, SUPERTAG_ROWS + "lost\n", "line 8 has 1 columns, and those before have 2"),
        (TaggerKind.SUPERTAGGER, "a\tDT\tnp/n\n", "no supertag in column 5; .* --column"),
        (TaggerKind.SUPERTAGGER, "np/n\ta\nn\tcat\n", "none of its tags has a slash"),
        (TaggerKind.SUPERTAGGER, "1\tCats\tcat\tNOUN\tNNS\n2\trun\trun\tVERB\tVBP\n", "numbers its tokens"),
        (TaggerKind.SUPERTAGGER, BRACKETED_TREE, "holds trees"),
    ],
)  # fmt: skip
def test_malformed_treebank_is_rejected(treebank_reader, kind, content, message):
    with pytest.raises(WlacError, match=message):
        treebank_reader(kind, content)


LABELS = [INSIDE_TAG, "A1", "B1", *(f"A{size}" for size in range(2, MAX_CHUNK_WORDS + 1))]


@given(st.integers(1, 30), st.integers(1, MAX_CHUNK_WORDS), st.integers(0, 1000))
def test_decoded_chunk_sizes_match_their_labels(word_count, max_chunk_words, seed):
    scores = np.random.default_rng(seed).normal(size=(word_count, MAX_CHUNK_WORDS, len(LABELS)))
    tagger = Tagger(TaggerKind.CHUNKER, LABELS, None, None)
    tags = [LABELS[tag] for tag in tagger.decode_tags(scores, max_chunk_words)]
    starts = [index for index, tag in enumerate(tags) if tag != INSIDE_TAG]
    sizes = [parse_chunk_size(tags[index]) for index in starts]
    assert starts[0] == 0 and sizes == np.diff([*starts, word_count]).tolist()
    assert max(sizes) <= max_chunk_words


def test_tagger_accuracy_and_f1_match_known_values(treebank_reader, checkpoint):
    def build_stub_tagger(kind, labels, tags):
        one_hot = np.eye(len(labels))[list(map(labels.index, tags))]
        scores = np.repeat(one_hot[:, None], MAX_CHUNK_WORDS, 1)
        return Tagger(kind, labels, checkpoint.backbone.tokenizer.source, lambda _: [scores])

    tags = ["np", "aux", "s/np", "s/np", "n", "n", "."]  # 1 of 6 tokens is incorrect: `n't`
    tagger = build_stub_tagger(TaggerKind.SUPERTAGGER, sorted(set(tags)), tags)
    scores = evaluate_tagger(tagger, treebank_reader(TaggerKind.SUPERTAGGER, SUPERTAG_ROWS))
    assert scores == {"accuracy": pytest.approx(500 / 6)}
    # 4 chunks are correct, of 6 predicted and 5 gold.
    tags = ["NP2", "", "VN1", "P1", "P1", "NP2", "", "PONCT1"]
    tagger = build_stub_tagger(TaggerKind.CHUNKER, sorted(set(tags)), tags)
    scores = evaluate_tagger(tagger, treebank_reader(TaggerKind.CHUNKER, BRACKETED_TREE))
    assert scores["F1 at k=2"] == pytest.approx(200 * 4 / 11)


def test_subwords_inherit_word_tag(checkpoint):
    tokenizer = checkpoint.backbone.tokenizer.source
    aligned = align_tokens_to_words("Les demeurés à Paris", tokenizer)
    tagged = interleave_tags(aligned, [-1, None, -2, None])
    actual = [token_id if token_id < 0 else tokenizer.token_texts[token_id] for token_id in tagged]
    assert actual == [-1, "▁Les", "▁dem", -1, "eur", -1, "és", -2, "▁", "à", "▁Paris"]


@given(st.text("ab Ö'’-.,)\"3\u200b\u00a0é", max_size=30))
def test_exactly_one_tag_precedes_each_subword(checkpoint, text):
    tokenizer = checkpoint.backbone.tokenizer.target
    word_count = len(find_word_spans(text))
    tag_ids = [-1 - index for index in range(word_count)]
    tagged = interleave_tags(align_tokens_to_words(text, tokenizer), tag_ids)
    assert [token_id for token_id in tagged if token_id >= 0] == tokenizer.encode(text)
    for is_tag, run in groupby(tagged, lambda token_id: token_id < 0):
        assert all(
            not is_tag and tokenizer.token_texts[token_id] == "▁" for token_id in list(run)[:-1]
        )
    assert not tagged or tagged[0] < 0
