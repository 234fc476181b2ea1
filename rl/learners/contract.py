"""Checking that a learner from the user's own file keeps to `fit(source, goal)`."""

from inspect import get_annotations, isabstract, signature
from typing import Any

from rl.envs.user_code import user_errors
from rl.errors import InputError
from rl.families.base import Family
from rl.learners.base import Fit, Learner
from rl.learners.goal import Goal
from rl.learners.source import Source


def check_learner_class(kind: Any) -> None:
    """Refuse a class that could not be built or fitted, before anything runs."""
    if not (isinstance(kind, type) and issubclass(kind, Learner)):
        raise InputError(f"{kind!r} is no learner. Subclass Learner, from rl.learners.base.")
    name = kind.__name__
    if len(signature(kind.fit).parameters) == 2:  # with `self`
        raise InputError(
            f"{name}.fit must take a source and a goal. To learn from one batch, subclass "
            "BatchLearner, and name the method fit_batch."
        )
    if isabstract(kind):
        raise InputError(f"{name} needs the method {min(vars(kind)['__abstractmethods__'])}.")
    has_settings = any("ClassVar" not in str(hint) for hint in get_annotations(kind).values())
    if has_settings and "__dataclass_fields__" not in vars(kind):
        raise InputError(f"{name} has settings, so put @dataclass(frozen=True) above it.")


def checked_fit(learner: Learner, source: Source, goal: Goal) -> Fit:
    """The learner's fit. What a learner of the user's raises is reported with their line."""
    kind = type(learner)
    if kind.__module__.startswith("rl."):
        return learner.fit(source, goal)
    with user_errors(f"The learner {kind.__name__}"):
        returned: Any = learner.fit(source, goal)
    fit = Fit(returned) if isinstance(returned, Family) else returned
    if not (isinstance(fit, Fit) and isinstance(fit.family, Family)):
        raise InputError(f"{kind.__name__}.fit must return a Family, or a Fit that holds one.")
    if not hasattr(fit.family, "kind"):
        family = type(fit.family).__name__
        raise InputError(f'{family} needs a name to be stored under, as in kind = "{family}".')
    return fit
