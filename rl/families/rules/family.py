"""A user's rule as a family, whose knob picks its parameters.

Its code is never stored. A loaded family is given the rule again, and knows it by replaying some
stored observations. Where the rule needs `info` or `env`, each of those examples is a dict that
holds the observation beside them.
"""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, NoReturn, Self

import numpy as np

from rl.data.answers import reader_for, space_in_words
from rl.data.copies import copied
from rl.data.doses import nearest_level
from rl.data.extras import ENV, Extras, in_words
from rl.data.plain import from_plain, to_plain
from rl.data.rows import observations_from
from rl.data.task import Task
from rl.errors import InputError
from rl.families.base import Family, Situation
from rl.families.rules import calling
from rl.families.rules.agents import Agent, Predictor
from rl.families.rules.classifiers import answering_in_turn, classifier_behind
from rl.families.rules.parameters import restored
from rl.families.rules.saved_state import SavedState, plain_state_of
from rl.families.rules.shared_state import refuse_shared_state
from rl.families.rules.signatures import (
    OBSERVATION,
    Signature,
    arguments_of,
    needs_in,
    signature_of,
)
from rl.ops.process_state import seeded_global_generators
from rl.types import Array

SHORT = reprlib.Repr()  # for the values that an error quotes
SHORT.maxother = 400
SHORT.maxdict = 30
SHORT.maxlist = 30
FAILED = -2.0  # in place of a stored decision, where the rule gave none; no action has this number
DESCRIBED = "name", "parameters", "has_own", "has_memory", "examples"  # the fields in family.json


@dataclass(frozen=True)
class RuleFamily(Family):
    """Setting k calls the rule with `parameters[k]`.

    It implements `RunsUserCode`, `NeedsExtras`, `Incumbent`, `Tuned` and `SavesMemory`.
    """

    kind = "rule"

    name: str
    parameters: tuple[dict[str, Any], ...]
    has_own: bool = False  # the first setting is the rule as the user has it
    has_memory: bool = False
    means: Array = field(default_factory=lambda: np.zeros(0))  # [settings, 1 + costs], from tuning
    examples: Sequence[Any] = ()  # short episodes of observations, as `to_plain` gives them
    decisions: Array = field(default_factory=lambda: np.zeros(0))  # each setting's, in those
    needs: tuple[str, ...] = ()  # which of "info" and "env" the rule takes
    rule: Any = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if (classifier := classifier_behind(self.rule)) is not None:
            object.__setattr__(self, "rule", classifier)
        elif calling.is_agent(self.rule) and not isinstance(self.rule, Agent):
            object.__setattr__(self, "rule", Agent(self.rule))

    @classmethod
    def of(
        cls,
        task: Task,
        rule: Any,
        name: str,
        parameters: Sequence[dict[str, Any]],
        starts_as_given: bool,
    ) -> Self:
        """The family of a rule, with the memory and the needs that its form shows."""
        needs = needs_in(rule, parameters[0], on_logs=task.logged)
        if needs and task.logged:
            raise InputError(cannot_give(name, needs))
        has_memory = calling.may_remember(rule) and not task.one_step
        settings = tuple(parameters)
        return cls(task, name, settings, starts_as_given, has_memory, needs=needs, rule=rule)

    @property
    def knobs(self) -> Array:
        return np.arange(len(self.parameters))

    @property
    def code_name(self) -> str:
        """The rule's name."""
        return self.name

    @property
    def has_code(self) -> bool:
        """Whether it has been given the rule."""
        return self.rule is not None

    @property
    def incumbent_setting(self) -> int | None:
        """The setting that is the rule as the user has it, if one is."""
        return 0 if self.has_own else None

    def parameters_of(self, setting: int) -> dict[str, Any]:
        """The setting's parameters, as JSON holds them."""
        return self.parameters[setting]

    @cached_property
    def _keywords(self) -> list[dict[str, Any]]:
        """Each setting's parameters, as the rule is given them."""
        return list(map(restored, self.parameters))

    @cached_property
    def _signature(self) -> Signature:
        return signature_of(self.rule, self.needs, self.parameters[0])

    def label(self, setting: int) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in self._keywords[setting].items())
        return f"{self.name}({given})"

    def blank_memory(self, episodes: int) -> Array:
        """A list for each episode, which every copy of its row shares, to hold the running rule."""
        size = int(self.has_memory)
        cells = np.fromiter(([] for _ in range(episodes * size)), object)
        return cells.reshape(episodes, size)

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        cells = now.memory[:, 0] if self.has_memory and now.memory is not None else None
        return self._actions(now, self.observations(now), knob.tolist(), cells), knob

    def actions_at(self, now: Situation, settings: Sequence[int]) -> Array:
        seen = self.observations(now)
        return np.array([self._actions(now, seen, [k] * len(seen), None) for k in settings])

    def observations(self, now: Situation) -> Sequence[Any]:
        """What the rule is given. A table's rows are as they were read, and so as certified."""
        layout = self.task.layout
        if now.observations is not None and not layout.names:
            return now.observations
        if self.task.feature_function:
            raise InputError(
                "The rule sees observations before env.features, and logs hold only the features. "
                "Measure it in the simulator."
            )
        return observations_from(layout, now.rows)

    def examples_in(self, now: Situation) -> Sequence[Any]:
        """For each episode, all that the rule is given, in the form that can be replayed."""
        observations = [copied(each) for each in self.observations(now)]
        extras = self._extras_in(now)
        if not extras:
            return observations
        needed = ({name: copied(each[name], False) for name in self.needs} for each in extras)
        return [{OBSERVATION: one} | its for one, its in zip(observations, needed, strict=True)]

    def _actions(
        self, now: Situation, seen: Sequence[Any], settings: list[int], cells: Array | None
    ) -> Array:
        """Each episode's action. `cells` are the lists of its memory, if that is being kept."""
        if self.rule is None:
            raise InputError(needs_rule(self.name))
        extras = self._extras_in(now)
        actions = self.task.actions
        read = reader_for(actions)
        chosen = actions.blank(len(seen))
        functions = {}  # a plain function has no state, so a setting's episodes share it
        if classifier_behind(self.rule) is not None:
            functions = dict.fromkeys(settings, answering_in_turn(self.rule, seen))
        elif not calling.may_remember(self.rule):
            functions = {setting: self._begun(setting) for setting in set(settings)}
        for i, (observation, setting) in enumerate(zip(seen, settings, strict=True)):
            try:
                if functions:
                    running = functions[setting]
                elif cells is None:
                    running = self._begun(setting, extras and extras[i])
                else:
                    running = self._running_in(cells[i], setting, extras and extras[i])
                if isinstance(running, Predictor):
                    action = running(copied(observation), now.allowed[i], actions)
                elif extras:
                    action = self._signature.call(running, observation, extras[i])
                else:
                    action = running(copied(observation))
            except (Exception, SystemExit) as error:
                from rl.envs.user_code import blamed  # acting alone must not import Gymnasium

                self._fail(blamed("The rule", error), observation, setting, now.step, error)
            if self.task.is_dose and isinstance(action, Real):
                action = nearest_level(actions.values, float(action))
            number = read(action)
            if number is None:
                self._fail(self._outside(action), observation, setting, now.step)
            chosen[i] = number
        if not actions.continuous:
            self._check_allowed(now, seen, settings, chosen)
        return chosen

    def _check_allowed(
        self, now: Situation, seen: Sequence[Any], settings: list[int], chosen: Array
    ) -> None:
        is_allowed = now.allowed[np.arange(len(seen)), chosen]
        if is_allowed.all():
            return
        i = int(is_allowed.argmin())
        label = self.task.actions.label(chosen[i])
        allowed = self.task.actions.each(np.flatnonzero(now.allowed[i]))
        what = f"The rule chose {label}, where the mask allows only {SHORT.repr(allowed)}"
        self._fail(what, seen[i], settings[i], now.step)

    def _extras_in(self, now: Situation) -> Sequence[Extras] | None:
        """Each episode's `info` and `env`, if the rule needs any."""
        if not self.needs:
            return None
        if now.extras is None:
            raise InputError(cannot_give(self.name, self.needs))
        if ENV in self.needs and not all(ENV in each for each in now.extras):
            raise InputError(
                f"The rule {self.name} takes `env`, and a VectorEnv has no environment for each "
                "episode. Give a function that makes one environment."
            )
        return now.extras

    def _running_in(self, cell: list[Any], setting: int, extras: Any) -> Callable[..., Any]:
        """The rule that an episode's memory holds, which is made at its first use."""
        if not cell:
            cell.append(self._begun(setting, extras))
        elif isinstance(cell[0], SavedState):
            cell[0] = self._resumed(setting, cell[0].state, extras)
        return cell[0]

    def _resumed(self, setting: int, state: Any, extras: Any = None) -> Callable[..., Any]:
        running = self._begun(setting, extras)
        vars(calling.holder_of_state(running)).update(from_plain(state))
        return running

    def _begun(self, setting: int, extras: Any = None) -> Callable[..., Any]:
        given = self._signature.for_constructor(extras) if extras else {}
        return calling.begun(self.rule, self._keywords[setting], self.has_memory, **given)

    def _outside(self, action: Any) -> str:
        what = f"The rule returned {SHORT.repr(action)}"
        space = space_in_words(self.task.actions)
        if self.task.logged:
            return f"{what}, which the logs never tried and so cannot vouch for. They have {space}"
        return f"{what}, which is outside the action space. That has {space}"

    def _fail(
        self, what: str, observation: Any, setting: int, step: int, cause: Any = None
    ) -> NoReturn:
        raise InputError(
            f"{what.rstrip('.')}. That was at step {step}, as {self.label(setting)}, on the "
            f"observation {SHORT.repr(observation)}."
        ) from cause

    def memory_as_plain(self, memory: Array) -> list[Any]:
        """For each episode, a list with the attributes of its rule, once that has begun."""
        is_given_env = ENV in self.needs and ENV in self._signature.of_constructor
        return [
            [plain_state_of(running, is_given_env) for running in cell] for cell in memory[:, 0]
        ]

    def memory_from_plain(self, plain: list[Any], knob: Array) -> Array:
        """[episodes, 1]: new instances of the rule, with those attributes."""
        memory = self.blank_memory(len(knob))
        for cell, states, setting in zip(memory[:, 0], plain, knob.tolist(), strict=True):
            for state in states:
                must_wait = self.needs and self._signature.of_constructor
                cell.append(SavedState(state) if must_wait else self._resumed(setting, state))
        return memory

    def check_suits(self, env: Any) -> None:
        """Refuse an agent that was trained in other wrappers or spaces than `env` has."""
        if isinstance(self.rule, Agent) and env is not None:
            self.rule.check_suits(env)

    def check_shares_no_state(self, observations: Sequence[Any]) -> None:
        """Refuse a rule whose actions in one episode depend on its calls in another."""
        for setting in self.knobs.tolist():  # a parameter may switch the state's effect off
            roots = {**self._keywords[setting], self.name: self.rule}
            refuse_shared_state(roots, partial(self._episode, setting), observations)

    def with_examples(self, episodes: Sequence[Sequence[Any]]) -> Self:
        """The family with these to know its rule by.

        It keeps none if the rule does not repeat, or needs an `env`, which cannot be stored.
        """
        if ENV in self.needs:
            return self
        with suppress(TypeError):
            family = replace(self, examples=[to_plain(list(episode)) for episode in episodes])
            decisions = family._replayed()
            if np.array_equal(decisions, family._replayed()):
                return replace(family, decisions=decisions)
        return self

    def with_code(self, code: Any) -> Self:
        """The family with this rule, which must repeat the stored decisions."""
        if code is self.rule:
            return self
        arguments_of(code)
        if lacking := [name for name in self.needs if name not in needs_in(code)]:
            raise InputError(
                f"This is not the rule {self.name} that the policy was certified with, which "
                f"takes {in_words(lacking)}. Give that rule as it was, or fit again with this one."
            )
        bound = replace(self, rule=code)
        if self.examples:
            differs = ~np.isclose(bound._replayed(), self.decisions, 0, 1e-4)
            count = differs.any(axis=(0, 2)).sum()
            if count:
                raise InputError(
                    f"This is not the rule {self.name} that the policy was certified with: it "
                    f"decides otherwise on {count} of {differs.shape[1]} stored observations. Give "
                    "that rule as it was, or fit again with this one."
                )
        return bound

    def decisions_in(self, setting: int, episode: Sequence[Any]) -> Array:
        """[observations, numbers of an action], with `FAILED` where the rule gives none."""
        decisions = list(map(self._episode(setting), episode))
        return np.array(decisions, np.float32).reshape(-1, self.task.actions.blank(1).size)

    def _episode(self, setting: int) -> Callable[[Any], Array]:
        """A function from each of one episode's observations to the numbers of its action."""
        actions = self.task.actions
        cells = self.blank_memory(1)[:, 0] if self.has_memory else None
        now = Situation(np.zeros((1, 0)), 0, np.ones((1, len(actions)), bool))

        def decide(example: Any) -> Array:
            observation = example[OBSERVATION] if self.needs else example
            given = now._replace(extras=[example])
            try:
                return self._actions(given, [observation], [setting], cells).ravel().astype(float)
            except InputError:
                return np.full(actions.blank(1).size, FAILED)

        return decide

    def _replayed(self) -> Array:
        episodes = from_plain(list(self.examples))
        with same_luck():
            each = [[self.decisions_in(k, one) for one in episodes] for k in self.knobs.tolist()]
        return np.array(list(map(np.vstack, each)))

    def arrays(self) -> dict[str, Array]:
        return {"means": self.means, "decisions": self.decisions}

    def description(self) -> dict[str, Any]:
        about = {name: getattr(self, name) for name in DESCRIBED}
        if self.needs:
            about["needs"] = list(self.needs)
        return {"rule": about}

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        about: dict[str, Any] = {name: description["rule"][name] for name in DESCRIBED}
        about |= {"parameters": tuple(about["parameters"]), **arrays}
        about["needs"] = tuple(description["rule"].get("needs", ()))
        return cls(task, **about)


def cannot_give(name: str, needs: Sequence[str]) -> str:
    """The message for a source that has no `info` or `env`."""
    return (
        f"The rule {name} takes {in_words(needs)}, which only a Gymnasium environment can give. "
        "Logs, tables and the built-in batched tasks hold only observations. Use such an "
        "environment, or let the rule read all that it needs from the observation."
    )


def needs_rule(name: str) -> str:
    """The message for a policy that has been loaded without its rule."""
    return (
        f"This policy plays the rule {name}, and loading a policy runs no code. Import the rule, "
        "and call rl.load_policy(path, rule=that_rule). For a command, set rule.function."
    )


def same_luck() -> AbstractContextManager[None]:
    """A rule that draws from the global generators then repeats, and they are left as they were."""
    return seeded_global_generators(0)
