"""The further matches of a small memory, and the regression on the states of all matches."""

import numpy as np
import pytest

from helpers.projects import EN_DE
from wlac.formats.entries import MemoryUnit
from wlac.projects import fuzzy_search
from wlac.projects.repository import ProjectRepository
from wlac.projects.snapshot import SnapshotProvider
from wlac.steering.match_states import MatchStates
from wlac.steering.residual_regression import (
    PREDICTION_SCALE,
    RESIDUAL_FEATURE_COUNT,
    RIDGE_PENALTY,
    ResidualRegression,
)

SOURCE = "Open the valve."
TOKEN_ID, RIVAL_ID, DIGIT_ID = 1, 2, 3


@pytest.fixture
def snapshot(tmp_path):
    units = [MemoryUnit(f"Open the valve {index}.", f"Ventil {index}") for index in range(100)]
    units[:0] = MemoryUnit("Never open the valve.", "Nie"), MemoryUnit("valve " * 100, "Lang")
    repository = ProjectRepository(tmp_path)
    repository.add_segments("p", EN_DE, units)
    return SnapshotProvider(repository).take_snapshot("p", EN_DE)


def test_distant_matches_are_the_other_short_matches_that_state_no_opposite(snapshot):
    matches = snapshot.find_fuzzy_matches(SOURCE)
    distant_matches = snapshot.find_distant_matches(SOURCE)
    assert len(matches) <= fuzzy_search.MAX_MATCH_COUNT
    targets = sorted(target for _, target in matches + distant_matches)
    assert targets == sorted(f"Ventil {index}" for index in range(100))


def test_large_memory_has_no_distant_matches(snapshot, monkeypatch):
    monkeypatch.setattr(fuzzy_search, "MAX_SMALL_MEMORY_SEGMENTS", 101)
    assert snapshot.find_distant_matches(SOURCE) == ()


def predict_residuals(token_ids, probabilities):
    """Return the prediction by token id, at a state that equals all stored ones."""
    count, probabilities = len(token_ids), np.array(probabilities, np.float32)
    keys = np.ones((count, 1), np.float32)
    states = MatchStates(
        keys, np.array(token_ids), probabilities, np.full(count, RIVAL_ID), 1 - probabilities
    )
    candidate_ids = np.arange(DIGIT_ID + 1)
    features = np.zeros((1, RESIDUAL_FEATURE_COUNT, len(candidate_ids)), np.float32)
    regression = ResidualRegression(keys, states, candidate_ids == DIGIT_ID)
    regression.add_residuals(keys.T, candidate_ids, features)
    return features[0, 0] / PREDICTION_SCALE


@pytest.mark.parametrize(("error_count", "correct_count"), [(1, 0), (5, 0), (1, 4), (0, 3)])
def test_prediction_is_the_shrunken_mean_of_equal_states(error_count, correct_count):
    count = error_count + correct_count
    residuals = predict_residuals([TOKEN_ID] * count, [0] * error_count + [1] * correct_count)
    expected = error_count / (count + RIDGE_PENALTY)
    assert residuals == pytest.approx([0, expected, -expected, 0], abs=1e-5)


def test_number_of_a_match_has_no_residual():
    assert not predict_residuals([DIGIT_ID], [0]).any()
