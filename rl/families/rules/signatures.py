"""What a rule's parameters ask for: the observation, `info`, `env`, or values to tune.

A parameter named `info` or `env` asks for that only if it has no other value, from a default or
from tuning.
"""

import inspect
from collections.abc import Callable, Collection, Sequence
from functools import partial
from inspect import Parameter
from typing import Any, NamedTuple

from rl.data.copies import copied
from rl.data.extras import EXTRAS, INFO, Extras
from rl.errors import InputError
from rl.families.rules.calling import is_agent, is_class
from rl.families.rules.classifiers import classifier_behind

OBSERVATION = "observation"
NAMES_OF_OBSERVATION = OBSERVATION, "obs"  # where it does not come first
BY_POSITION = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
VARIADIC = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD


class Signature(NamedTuple):
    """How to call a rule that needs `info` or `env`."""

    by_position: tuple[str, ...]  # what each of a decision's first arguments is
    by_keyword: dict[str, str]  # the same, by the parameter's name
    of_constructor: tuple[str, ...]

    def call(self, running: Callable[..., Any], observation: Any, extras: Extras) -> Any:
        """The rule's answer."""

        def value(name: str) -> Any:
            return copied(observation) if name == OBSERVATION else _extra(extras, name)

        keywords = {keyword: value(name) for keyword, name in self.by_keyword.items()}
        return running(*map(value, self.by_position), **keywords)

    def for_constructor(self, extras: Extras) -> dict[str, Any]:
        """What a class is given beside its parameters, as an episode starts."""
        return {name: _extra(extras, name) for name in self.of_constructor}


def needs_in(rule: Any, tuned: Collection[str] = (), on_logs: bool = False) -> tuple[str, ...]:
    """Which of `info` and `env` the rule asks for, if the parameters in `tuned` have values.

    `on_logs`, a first parameter named `info` is only someone's word for a row.
    """
    deciding = _of_decision(rule)
    if on_logs and deciding and deciding[0].name == INFO:
        deciding = deciding[1:]
    asked = _without_value(_of_constructor(rule), tuned)
    asked |= _without_value(deciding, () if is_class(rule) else tuned)
    return tuple(name for name in EXTRAS if name in asked)


def signature_of(rule: Any, needs: Collection[str], tuned: Collection[str]) -> Signature:
    """Where the observation and each of its `needs` go."""
    deciding = _of_decision(rule)
    asked = _without_value(deciding, () if is_class(rule) else tuned) & set(needs)
    given = {name: name for name in EXTRAS if name in asked}
    given |= dict.fromkeys(_observation_in(deciding, asked), OBSERVATION)
    by_position = []
    for each in deciding:
        if each.name not in given or each.kind == each.KEYWORD_ONLY:
            break
        by_position.append(given.pop(each.name))
    at_start = _without_value(_of_constructor(rule), tuned) & set(needs)
    return Signature(tuple(by_position) if deciding else (OBSERVATION,), given, tuple(at_start))


def arguments_of(rule: Any, tuned: Collection[str] = ()) -> list[Parameter]:
    """Those that the rule takes beside the observation, and any `info` or `env` that it needs."""
    if not (callable(rule) or is_agent(rule)):
        raise InputError(
            f"The rule is a {type(rule).__name__}. Give a function from one observation to an "
            "action, a class whose instances are such functions, a classifier, or an agent with "
            "predict."
        )
    arguments = _of_constructor(rule) if is_class(rule) else _of_decision(rule)
    given = _without_value(arguments, tuned) & set(EXTRAS)
    if not is_class(rule):
        given.update(_observation_in(arguments, given))
    return [each for each in arguments if each.name not in given]


def _extra(extras: Extras, name: str) -> Any:
    """The rule may change its `info`, which others read too."""
    return copied(extras[name], objects=False) if name == INFO else extras[name]


def _observation_in(parameters: Sequence[Parameter], asked: Collection[str]) -> list[str]:
    """The name of the parameter that takes the observation, in a list, or an empty list."""
    if parameters and parameters[0].name not in asked:
        return [parameters[0].name]
    return [each.name for each in parameters if each.name in NAMES_OF_OBSERVATION][:1]


def _without_value(parameters: Sequence[Parameter], tuned: Collection[str]) -> set[str]:
    required = (each for each in parameters if each.default is each.empty)
    return {each.name for each in required if each.kind not in VARIADIC} - set(tuned)


def _of_constructor(rule: Any) -> list[Parameter]:
    return _parameters(rule) if is_class(rule) else []


def _of_decision(rule: Any) -> list[Parameter]:
    """The parameters of what is called at each step."""
    if is_agent(rule) or classifier_behind(rule) is not None:
        return []
    if not is_class(rule):
        return _parameters(rule)
    while isinstance(rule, partial):
        rule = rule.func
    takes_self = inspect.isfunction(inspect.getattr_static(rule, "__call__", None))
    parameters = _parameters(rule.__call__)
    has_self = takes_self and parameters and parameters[0].kind in BY_POSITION
    return parameters[1:] if has_self else parameters


def _parameters(function: Any) -> list[Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # compiled functions have no signature
        return []
