"""The kinds of rule, each turned into a function that serves one episode."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from rl.data.copies import copied
from rl.families.rules.agents import Agent, Predictor, agent_behind
from rl.families.rules.classifiers import classifier_behind

Parameters = Mapping[str, Any]


def is_agent(rule: Any) -> bool:
    """Whether it is an object with Stable-Baselines3's `predict`, or that bound method."""
    rule = agent_behind(rule)
    return isinstance(rule, Agent) or (hasattr(rule, "predict") and not inspect.isclass(rule))


def is_class(rule: Any) -> bool:
    """Whether it is a class, of which each episode gets an instance."""
    return is_class(rule.func) if isinstance(rule, partial) else inspect.isclass(rule)


def may_remember(rule: Any) -> bool:
    """Whether it is more than a plain function, and so may keep a state through an episode."""
    if isinstance(rule, partial):
        return may_remember(rule.func)
    return not inspect.isfunction(rule) and classifier_behind(rule) is None


def begun(
    rule: Any, parameters: Parameters, afresh: bool = True, **extras: Any
) -> Callable[..., Any]:
    """The rule at an episode's start. An object that is not taken `afresh` is not copied.

    `extras` are any `info` and `env` that a class's constructor takes.
    """
    if isinstance(rule, Agent):
        return Predictor(rule)
    if is_class(rule):
        return rule(**copied(dict(parameters)), **extras)  # an instance may keep its state in them
    # Episodes run side by side, and must not share an object's state.
    function = deepcopy(rule) if afresh and may_remember(rule) else rule
    return partial(function, **parameters) if parameters else function


def holder_of_state(running: Any) -> Any:
    """The object whose attributes are the state of what `begun` returned."""
    if isinstance(running, Predictor):
        return running.memory
    if isinstance(running, partial):
        return holder_of_state(running.func)
    return getattr(running, "__self__", running)
