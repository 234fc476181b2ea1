"""Episodes under way: their clock, their knobs, their memory and their random draws."""

import json
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl.data.copies import copied
from rl.data.decide import Decide
from rl.data.extras import COST_KEY, ENV, INFO, info_of_decision
from rl.data.files import check_version
from rl.data.migrations import FORMAT_VERSION
from rl.data.rows import observations_from
from rl.deploy.budgets import Budget, as_given, checked_budgets
from rl.deploy.dial import Dial
from rl.deploy.explanation import Decision, explain
from rl.deploy.given import Given, extras_for, one_by_one
from rl.errors import InputError
from rl.families.base import Situation
from rl.families.memory import memory_as_plain, memory_from_plain
from rl.families.predictions import predicts_cost
from rl.families.user_code import code_name
from rl.models.autoencoder import Autoencoder
from rl.rollouts.players import FamilyPlayer
from rl.types import Array

FeatureFunction = Callable[[Any], ArrayLike]


class Actor:
    """One episode of a policy, or a batch of episodes that go in step."""

    def __init__(
        self,
        dial: Dial,
        budget: Budget,
        rng: np.random.Generator,
        features: FeatureFunction | None,
        autoencoder: Autoencoder | None,
    ) -> None:
        self._dial = dial
        self._task = dial.family.task
        self._features = features
        self._autoencoder = autoencoder
        self._budget, self._single = checked_budgets(budget, self._task.costs)
        self._player = FamilyPlayer(dial.family, rng, dial.knobs_for(self._budget, rng))
        self._player.guards_env = False  # a user's threads may share the environment's class
        self._anything = np.ones((len(self._budget), len(self._task.actions)), bool)
        self._on_dial = True  # until the budget is changed mid-episode
        self._last: Decision | None = None

    def act(
        self,
        observation: Any,
        mask: ArrayLike | None = None,
        *,
        cost: Any = None,
        info: Any = None,
        env: Any = None,
    ) -> Any:
        """The action for an observation, or an array of actions for a batch of them.

        `mask` marks the allowed actions, for a task that restricts them. `cost` is what the last
        step cost. A policy with a limit on each episode needs it, after the first step. `info` is
        the latest one, and `env` is the episode's environment, or for a batch a list of each. A
        policy needs those that its rule takes, and ignores the others.
        """
        extras = None
        if needs := self._player.needs:
            batch_size = None if self._single else len(self._budget)
            extras = extras_for(needs, {INFO: info, ENV: env}, batch_size)
        observations = [observation] if self._single else observation
        allowed = self._allowed(observation, mask)
        self._player.watch(Given(observations, extras))
        if describe := self._features:
            observations = [copied(describe(copied(one))) for one in one_by_one(observations)]
        player = self._player
        rows = self._task.layout.flatten(observations, len(self._budget))
        if self._task.eligibility:
            allowed = allowed & self._task.allowed_in(rows)
            if not allowed.any(axis=1).all():
                raise InputError(
                    "The mask allows none of the actions that the observation's columns do."
                )
        if player.total is not None:
            player.total = player.total + self._last_cost(cost)
        numbers = player.choose(rows, allowed)
        seen = Situation(rows, player.step - 1, allowed, total=player.total, extras=extras)
        self._last = Decision(seen, player.last_knob, numbers)
        actions = self._task.actions
        return actions.each(numbers)[0] if self._single else actions.stacked(numbers)

    @cached_property
    def decide(self) -> Decide:
        """`act`, in the form that a `simulate(decide, seed)` of `rl.from_callback` calls."""
        return Decide(self._answer)

    def _answer(self, observation: Any, reward: float, cost: Any, mask: Any, info: Any) -> Any:
        player = self._player
        if code_name(player.family) or self._features:
            observation = self._as_in_simulator(observation)
        info = info_of_decision(info, mask)
        if player.step:
            info[COST_KEY] = cost
        if player.total is None:
            return self.act(observation, mask, info=info)
        if player.step == 0:  # the environment counts this towards its first step
            self.decide.add(cost=cost)
            return self.act(observation, mask, info=info)
        amount = list(cost.values()) if isinstance(cost, Mapping) else cost
        return self.act(observation, mask, cost=amount, info=info)

    @property
    def last_decision(self) -> Decision | None:
        """What it saw and chose at the latest step, unless the budget has changed since."""
        return self._last

    def set_budget(self, budget: Budget) -> None:
        """Allow this much expected cost over the rest of the episode.

        After the first action it rests on the learner's estimate, not on the certificate.
        """
        budgets, _ = checked_budgets(budget, self._task.costs)
        episodes = len(self._budget)
        if len(budgets) not in (1, episodes):
            raise InputError(f"Give one budget or {episodes}, not {len(budgets)}.")
        if self._player.step and not predicts_cost(self._dial.family):
            raise InputError(
                "This policy has no estimate of the cost to come, so it takes a budget only "
                "before an episode's first action. bftq, mftq and table can change it later."
            )
        self._budget = np.broadcast_to(budgets, self._budget.shape).copy()
        self._last = None
        if self._player.step == 0:
            self._player.knob = self._dial.knobs_for(self._budget, self._player.rng)
        else:
            self._player.budget = self._budget
            self._on_dial = False

    def explain(self) -> Any:
        """The budget's mixture and the latest decision: a dict, or a list of one per episode."""
        each = explain(self._dial, self._autoencoder, self._budget, self._on_dial, self._last)
        return each[0] if self._single else each

    def save(self) -> str:
        """All that `policy.restore` needs to go on from here, in any process."""
        player = self._player
        state = {
            "format_version": FORMAT_VERSION,
            "policy": self._dial.fingerprint,
            "budget": as_given(self._budget[0] if self._single else self._budget, self._task.costs),
            "on_dial": self._on_dial,
            "budget_is_new": player.budget is not None,
            "step": player.step,
            "knob": player.knob.tolist(),
            "random": player.rng.bit_generator.state,
        }
        if player.memory.size:
            state["memory"] = memory_as_plain(player.family, player.memory)
        if player.total is not None:
            state["total"] = player.total.tolist()
        return json.dumps(state, separators=(",", ":"))

    @classmethod
    def restored(
        cls,
        dial: Dial,
        text: str,
        features: FeatureFunction | None,
        autoencoder: Autoencoder | None,
    ) -> "Actor":
        """The actor whose `save` gave this text. It refuses the text of another policy."""
        try:
            state = json.loads(text)
            check_version(state["format_version"], Path("This actor's state"))
            if not dial.has_fingerprint(state["policy"]):
                raise InputError(
                    "This state was saved by another policy. Finish its episode with that one."
                )
            actor = cls(dial, state["budget"], np.random.default_rng(0), features, autoencoder)
            player = actor._player
            actor._on_dial = bool(state["on_dial"])
            player.rng.bit_generator.state = state["random"]
            player.step = int(state["step"])
            player.knob[:] = state["knob"]
            if player.total is not None:
                player.total[:] = state["total"]
            if player.step < 0 or not dial.family.accepts(player.knob):
                raise ValueError("its step or knob is out of range")
            if player.memory.size:
                player.memory = memory_from_plain(dial.family, state["memory"], player.knob)
            player.budget = actor._budget if state["budget_is_new"] else None
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"This is not the text that actor.save() gave ({error!r}).") from None
        return actor

    def _as_in_simulator(self, observation: Any) -> Any:
        """The user's code was given arrays there, where a model may give lists."""
        if isinstance(observation, np.ndarray):
            return observation
        if self._features:
            return np.array(observation) if isinstance(observation, list) else observation
        layout = self._task.layout
        return observations_from(layout, layout.flatten([observation], 1))[0]

    def _checked_costs(self, cost: Any) -> Array:
        try:
            costs = np.ravel(0.0 if cost is None else cost).astype(float)
        except (TypeError, ValueError):
            costs = np.full(1, np.nan)
        if (
            len(costs) not in (1, len(self._budget))
            or not (np.isfinite(costs) & (costs >= 0)).all()
        ):
            raise InputError(f"cost is a number of at least 0 for each episode, not {cost!r}.")
        return costs

    def _last_cost(self, cost: Any) -> Array:
        first = self._player.step == 0
        if cost is None and not first:
            raise InputError(
                "This policy keeps each episode to a limit, so it must be told what each step "
                "cost. After the first step, call act(observation, cost=last_cost)."
            )
        costs = self._checked_costs(cost)
        if first and costs.any():
            raise InputError(
                f"cost is what the last step cost, and this is an episode's first, so it cannot be "
                f"{cost!r}. Leave it out here."
            )
        return costs

    def _allowed(self, observation: Any, mask: ArrayLike | None) -> Array:
        key = self._task.mask_key
        actions = self._task.actions
        if mask is None and key is not None:
            each = [observation] if self._single else one_by_one(observation)
            if all(isinstance(one, Mapping) and key in one for one in each):
                return self._checked_mask(np.array([actions.allowed_by(one[key]) for one in each]))
            warnings.warn(
                "This policy learned with action masks and got none, so it may choose a "
                "forbidden action. Call act(observation, mask).",
                stacklevel=3,
            )
        if mask is None:
            return self._anything
        return self._checked_mask(np.atleast_2d(actions.allowed_by(mask)))

    def _checked_mask(self, allowed: Array) -> Array:
        shape = self._anything.shape
        if allowed.shape != shape or not allowed.any(axis=1).all():
            raise InputError(
                f"A mask needs {shape[1]} entries for each episode, at least one of them true."
            )
        return allowed
