import pytest


@pytest.fixture(autouse=True)
def one_trial_of_a_sound_simulator():
    """Switched off, since the trials are what these tests are about."""
