"""The kinds of rule, each turned into a function that serves one episode."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from rl.data.copies import copied
from rl.errors import InputError
from rl.families.rules.agents import Agent, Predictor, agent_behind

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
    return may_remember(rule.func) if isinstance(rule, partial) else not inspect.isfunction(rule)


def begun(rule: Any, parameters: Parameters, afresh: bool = True) -> Callable[..., Any]:
    """The rule at an episode's start. An object that is not taken `afresh` is not copied."""
    if isinstance(rule, Agent):
        return Predictor(rule)
    if is_class(rule):
        return rule(**copied(dict(parameters)))  # an instance may keep its state in them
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


def signature_of(function: Any) -> Mapping[str, inspect.Parameter]:
    """The function's parameters by name."""
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):  # compiled functions have none
        return {}


def arguments_of(rule: Any) -> list[inspect.Parameter]:
    """Those that the rule takes beside the observation."""
    if not (callable(rule) or is_agent(rule)):
        raise InputError(
            f"The rule is a {type(rule).__name__}. Give a function from one observation to an "
            "action, a class whose instances are such functions, or an agent with predict."
        )
    if is_agent(rule):
        return []
    arguments = list(signature_of(rule).values())
    return arguments if is_class(rule) else arguments[1:]
