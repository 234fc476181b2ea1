import pytest

from rl.data.failures import Failure
from rl.errors import InputError, Interrupted, Pruned


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (Pruned("too slow"), "pruned"),
        (Interrupted("a file was edited"), "interrupted"),
        (InputError("pruned: the orchard, says the user's code"), "failed"),
        (InputError("the user's code sent SIGKILL"), "failed"),
    ],
)
def test_the_kind_of_a_failure_never_rests_on_its_words(error, kind):
    assert Failure.of(error) == Failure(kind, str(error))
