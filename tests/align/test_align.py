"""The aligner, compared with reference implementations and with known gold alignments."""

import itertools
from collections import defaultdict
from random import Random

import numpy as np
import pytest

from helpers.processes import get_error_line, run_cli
from helpers.toy_models import WORD_TRANSLATIONS, sample_sentence_pair
from wlac.align.aligner import align_corpus
from wlac.align.bitext import MAX_LINE_WORDS, build_bitext, encode_side
from wlac.align.config import AlignerConfig, AlignmentModel, Symmetrization
from wlac.align.em import BACKWARD_FLAG, FORWARD_FLAG, train_alignment_model
from wlac.align.phrases import chunk_phrases
from wlac.align.posteriors import (
    JUMP_BUCKET_COUNT,
    MAX_JUMP_DISTANCE,
    NULL_PROBABILITY,
    allocate_workspace,
    compute_hmm_posteriors,
)
from wlac.align.symmetrization import GROW_DIAG_FLAG, grow_diag_final_and
from wlac.align.term_extraction import extract_terms
from wlac.corpus.gold_alignments import GoldAlignment, compute_alignment_metrics
from wlac.corpus.parallel import Segment
from wlac.decoding.query import Query
from wlac.evaluation.transtable import TransTable
from wlac.text.caret import Caret
from wlac.text.languages import LanguagePair


def run_reference_em(pairs, stages, use_neighbors, beam_size):
    """Return t(target | source) from textbook EM. Each sentence in `pairs` starts with NULL.

    `stages` has one flag per iteration: False for IBM Model 1, True for IBM Model 2.
    """
    translation = defaultdict(lambda: 1.0)
    distortion = defaultdict(lambda: 1.0)
    for is_ibm2 in stages:
        counts = defaultdict(float)
        jump_counts = defaultdict(lambda: 0.1)
        jump_normalizers = defaultdict(lambda: 0.1)
        for source, target in pairs:
            previous_scores, best_links = [0] * len(source), []
            for j, target_word in enumerate(target[1:], 1):
                scores = [translation[source_word, target_word] for source_word in source]
                if is_ibm2:
                    diagonal = int((j - 0.5) * (len(source) - 1) / (len(target) - 1)) + 1
                    origins = [diagonal, *(link + 1 for link in best_links)]
                    jumps = [
                        min((i - origin for origin in origins), key=abs) for i in range(len(source))
                    ]
                    total = sum(distortion[jump] for jump in jumps[1:])
                    scores = [
                        score * (1 - NULL_PROBABILITY) * distortion[jump] / total
                        for score, jump in zip(scores, jumps, strict=True)
                    ]
                    scores[0] = translation[source[0], target_word] * NULL_PROBABILITY
                if use_neighbors:
                    neighbor_scores = [0, 0, *previous_scores[1:]]
                    previous_scores = scores
                    scores = [
                        0.95 * score + 0.05 * neighbor_score
                        for score, neighbor_score in zip(scores, neighbor_scores, strict=False)
                    ]
                for i, source_word in enumerate(source):
                    counts[source_word, target_word] += scores[i] / sum(scores)
                    if is_ibm2 and i:
                        jump_counts[jumps[i]] += scores[i] / sum(scores)
                        jump_normalizers[jumps[i]] += (1 - scores[0] / sum(scores)) / total
                best_links = sorted(range(1, len(source)), key=lambda i: -scores[i])[:beam_size]
        totals = defaultdict(float)
        for (source_word, _), count in counts.items():
            totals[source_word] += count
        translation = {pair: count / totals[pair[0]] for pair, count in counts.items()}
        weights = {jump: jump_counts[jump] / jump_normalizers[jump] for jump in jump_counts}
        distortion = defaultdict(lambda: 1.0, weights)
    return translation


@pytest.mark.parametrize(
    ("model", "use_neighbors", "beam_size"),
    [("1", False, 0), ("1", True, 0), ("2", False, 0), ("2", True, 2)],
)
def test_em_matches_reference_implementation(model, use_neighbors, beam_size):
    random = Random(0)
    lines = [
        [random.sample(side, random.randint(1, 6)) for _ in range(30)]
        for side in ("abcdefgh", "stuvwxyz")
    ]
    bitext = build_bitext(*(encode_side(side, 0) for side in lines))
    config = AlignerConfig(
        AlignmentModel(model), use_neighbors, beam_size, agreement=False, max_iterations=3
    )
    table = train_alignment_model(bitext, config).translation_table
    sides = [
        [line.tolist() for line in np.split(side.word_ids, side.line_offsets[1:-1])]
        for side in bitext[:2]
    ]
    for direction, order in enumerate((1, -1)):
        stages = [False] * 3 + [True] * 3 * (model == "2")
        pairs = list(zip(*sides[::order], strict=True))
        expected = run_reference_em(pairs, stages, use_neighbors, beam_size)
        actual = {
            tuple(pair[::order]): probability
            for pair, probability in zip(
                bitext.word_pairs.tolist(), table[:, direction], strict=True
            )
        }
        compared = {pair: actual[pair] for pair in expected}
        assert compared == pytest.approx(expected, rel=1e-3, abs=1e-6)


def test_hmm_posteriors_match_exhaustive_enumeration():
    random = np.random.default_rng(0)
    scores = random.random((5, 4))
    jump_weights = random.random(JUMP_BUCKET_COUNT)
    expected = np.zeros((5, 4))
    expected_jumps = np.zeros(JUMP_BUCKET_COUNT)
    for links in itertools.product(range(4), repeat=4):
        probability, position, buckets = 1.0, 0, []
        for j, i in enumerate(links, 1):
            weights = jump_weights[
                MAX_JUMP_DISTANCE + 1 - position : MAX_JUMP_DISTANCE + 4 - position
            ]
            probability *= scores[j, i] * (
                (1 - NULL_PROBABILITY) * weights[i - 1] / weights.sum() if i else NULL_PROBABILITY
            )
            if i:
                buckets.append(MAX_JUMP_DISTANCE + i - position)
                position = i
        probability *= jump_weights[MAX_JUMP_DISTANCE + 4 - position]
        expected[range(1, 5), links] += probability
        np.add.at(expected_jumps, np.array(buckets, int), probability)
    counts = np.zeros((2, JUMP_BUCKET_COUNT))
    compute_hmm_posteriors(scores, jump_weights, counts, allocate_workspace(5))
    assert scores[1:] == pytest.approx(expected[1:] / expected[1].sum())
    assert counts[0] == pytest.approx(expected_jumps / expected[1].sum())


def test_grow_diag_final_and_selects_expected_links():
    forward, backward = FORWARD_FLAG, BACKWARD_FLAG
    both = forward | backward
    flags = np.array(
        [
            [both, backward, 0, 0, 0],
            [0, 0, forward, 0, 0],
            [0, 0, 0, 0, 0],
            [forward, 0, 0, 0, backward],
        ],
        np.uint8,
    )
    grow_diag_final_and(flags)
    assert np.argwhere(flags & GROW_DIAG_FLAG).tolist() == [[0, 0], [0, 1], [1, 2], [3, 4]]


def test_phrase_segmentation_is_optimal_not_greedy():
    lines = [["a", "b", "c"]] * 25 + [["b", "c"]] * 25 + [["a"]] * 25 + [["x", "y", "z"]] * 25
    side, starts = chunk_phrases(encode_side(lines, 0), 2)
    assert np.diff(starts)[:3].tolist() == [1, 1, 2]  # NULL, `a`, `b c`
    trigram_side, _ = chunk_phrases(encode_side(lines, 0), 3)
    assert np.diff(trigram_side.line_offsets)[-1] == 2 < np.diff(side.line_offsets)[-1]


def build_toy_corpus():
    """Return sentence pairs and their gold alignments.

    Each target has its first two words swapped. Every third pair ends in a two-word name.
    """
    random, pairs, gold_alignments = Random(0), [], []
    for line_index in range(300):
        source, target = (side[:-1].split() for side in sample_sentence_pair(random))
        first, second, *rest = target
        links = {(0, 1), (1, 0), *((index, index) for index in range(2, len(source)))}
        target = [second, first, *rest]
        name_links = set()
        if line_index % 3 == 0:  # the name's words always co-occur, so any link is accepted
            name_links = set(itertools.product((len(source), len(source) + 1), repeat=2))
            source, target = [*source, "San", "José"], [*target, "sano", "jose"]
        pairs.append((source, target))
        gold_alignments.append(GoldAlignment(links, links | name_links))
    return pairs, gold_alignments


@pytest.mark.parametrize(
    "config",
    [
        AlignerConfig(),
        AlignerConfig(AlignmentModel.IBM2, True, 2, 3, False, Symmetrization.GROW_DIAG_FINAL_AND),
        AlignerConfig(max_phrase_words=2),
    ],
)
def test_toy_corpus_aer_is_below_five_percent(config):
    pairs, gold_alignments = build_toy_corpus()
    alignment, _ = align_corpus(*zip(*pairs, strict=True), config)
    assert compute_alignment_metrics(map(set, alignment.iter_line_links()), gold_alignments).aer < 5


def test_alignment_metrics_match_known_values():
    gold = GoldAlignment({(0, 0), (1, 1)}, {(0, 0), (1, 1), (1, 2)})
    metrics = compute_alignment_metrics([{(0, 0), (1, 2), (2, 2)}], [gold])
    assert metrics == pytest.approx((200 / 3, 50, 40))


def test_align_command_preserves_line_order_and_validates_input(tmp_path):
    pairs, _ = build_toy_corpus()
    input_pairs = [
        (["cat", "red"], ["dalino", "balumi"]),
        ([], ["x"]),
        (["cat"] * (MAX_LINE_WORDS + 1), ["y"]),
        ([], []),
    ]
    paths = [tmp_path / name for name in ("s", "t", "more.s", "more.t")]
    sides = [*zip(*input_pairs, strict=True), *zip(*pairs, strict=True)]
    for path, lines in zip(paths, sides, strict=True):
        path.write_text("".join(" ".join(line) + "\n" for line in lines))
    gold_path = tmp_path / "gold"
    gold_path.write_text("0-1 1-0 1?1\n\n\n\n")
    result = run_cli("align", *paths[:2], "--train", *paths[2:], "--gold", gold_path)
    assert result.stdout == "0-1 1-0\n\n\n\n" and "AER 0.00" in result.stderr
    gold_path.write_text("0-1\n0-0\n\n\n")
    result = run_cli("align", *paths[:2], "--gold", gold_path)
    assert "line 2: 0-0 is out of range" in get_error_line(result)
    assert "has 4 lines but" in get_error_line(run_cli("align", paths[0], paths[3]))


def test_transtable_completion_and_term_extraction():
    random = Random(0)
    segments = [Segment(*sample_sentence_pair(random)) for _ in range(200)]
    segments += [
        Segment(f"the power supply {source}", f"das Netzteil {target}")
        for source, target in segments[:40]
    ]
    segments += [Segment(f"the {source}", f"das {target}") for source, target in segments[:100]]
    table = TransTable(segments)
    result = table.complete(Query("old dog sings.", Caret.from_context("b")))
    assert result.suggestions[0].text == "bekora"
    terms = dict(term[:2] for term in extract_terms(segments, LanguagePair("en", "de")))
    assert terms.items() >= {("cat", WORD_TRANSLATIONS["cat"]), ("power supply", "Netzteil")}
    assert not {"the", "the power supply", "power", "cat dog"} & terms.keys()
