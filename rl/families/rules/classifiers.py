"""A fitted scikit-learn classifier or pipeline as a rule, whose classes are the actions."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from rl.data.words import folded


def classifier_behind(rule: Any) -> Any:
    """The estimator that `rule` is, or whose `predict` it is, and otherwise None."""
    owner = getattr(rule, "__self__", None) if getattr(rule, "__name__", "") == "predict" else rule
    is_estimator = all(hasattr(owner, name) for name in ("fit", "predict", "get_params"))
    return owner if is_estimator and not isinstance(owner, type) else None


def answering_in_turn(classifier: Any, observations: Sequence[Any]) -> Callable[[Any], Any]:
    """A rule for just these observations, in their order. Its first call predicts them all.

    One prediction takes about as long for a row as for thousands.
    """
    answers = cache(lambda: iter(_predictions(classifier, observations)))
    return lambda _: next(answers())


def _predictions(classifier: Any, observations: Sequence[Any]) -> list[Any]:
    import pandas as pd  # acting otherwise needs no pandas, which is slow to import

    names = getattr(classifier, "feature_names_in_", None)
    if names is not None and isinstance(observations[0], Mapping):
        keys = {name: _key_in(observations[0], name) for name in names}
        inputs = pd.DataFrame({n: [each[key] for each in observations] for n, key in keys.items()})
    else:
        inputs = np.array([np.ravel(each) for each in observations])
        inputs = inputs if names is None else pd.DataFrame(inputs, columns=names)
    return list(np.asarray(classifier.predict(inputs)).tolist())


def _key_in(observation: Mapping[str, Any], name: str) -> str:
    return next((key for key in observation if folded(key) == folded(name)), name)
