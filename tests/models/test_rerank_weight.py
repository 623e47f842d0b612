"""The fitted weight of the rerank."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from wlac.models.guided.heads import WORD_FEATURE_COUNT, GuidedHeads
from wlac.models.masked.config import SIZE_PRESETS
from wlac.models.rerank_weight import RERANK_WEIGHTS, fit_rerank_weight


def build_hits(*correct_counts):
    """Return hits for 1,000 requests: the counts are those of weight 0, of 0.5, and of the rest."""
    p_b_count, middle_count, other_count = correct_counts
    counts = [{0: p_b_count, 0.5: middle_count}.get(w, other_count) for w in RERANK_WEIGHTS]
    return np.arange(1000)[:, None] < counts


@pytest.mark.parametrize(
    ("correct_counts", "prior", "expected"),
    [
        ((350, 380, 50), 0.0, (0.5, 35.0, 38.0)),
        ((350, 353, 50), 0.0, (0.0, 35.0, 35.0)),  # the gain is within the noise
        ((350, 353, 351), 1.0, (1.0, 35.0, 35.1)),
        ((350, 380, 351), 1.0, (0.5, 35.0, 38.0)),
        ((350, 349, 349), 1.0, (0.0, 35.0, 35.0)),
    ],
)
def test_weight_leaves_its_prior_for_a_significant_gain_or_any_loss(
    correct_counts, prior, expected
):
    fit = fit_rerank_weight(build_hits(*correct_counts), range(1000), prior)
    assert fit[:3] == pytest.approx(expected)


def test_requests_of_one_segment_count_as_one_observation():
    segment_ids = [index // 50 for index in range(1000)]
    assert fit_rerank_weight(build_hits(350, 380, 50), segment_ids, prior=0.0).weight == 0


@given(arrays(bool, (30, len(RERANK_WEIGHTS))), st.sampled_from([0.0, 1.0]))
def test_fitted_weight_never_ranks_below_p_b(hits, prior):
    fit = fit_rerank_weight(hits, [index // 2 for index in range(30)], prior)
    assert hits[:, RERANK_WEIGHTS.index(fit.weight)].sum() >= hits[:, 0].sum()


def test_every_size_fits_the_weight_by_default():
    assert all(config.add_p_b and config.share_typed for config in SIZE_PRESETS.values())


@pytest.mark.parametrize("weight", [0.0, 0.3, 1.0])
def test_scaled_head_serves_the_ranking_that_was_fitted(weight):
    torch.manual_seed(0)
    heads = GuidedHeads(16)
    for parameter in (heads.energy.theta, *heads.energy.out.parameters()):
        torch.nn.init.normal_(parameter, std=2.0)
    requests = [(torch.rand(8, WORD_FEATURE_COUNT), torch.rand(8, 16)) for _ in range(20)]
    requests = [(features.numpy(), states.numpy()) for features, states in requests]
    expected = [heads.energy.find_top_candidates(*request, [weight])[0] for request in requests]

    heads.energy.scale_rerank(weight)

    assert [heads.score_candidates(*request).argmax() for request in requests] == expected
    assert (expected == [features[:, 0].argmax() for features, _ in requests]) is (weight == 0)
