"""Slot filling (Carrara et al., 2019): voice is unreliable, and the keypad loses callers."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rl.data.actions import Actions
from rl.data.summaries import Reference
from rl.data.task import Task
from rl.envs.dynamics import Dynamics, DynamicsEnv
from rl.envs.spaces import layout_of
from rl.types import Array, Probability

SLOTS = 3
HORIZON = 10
SUCCESS_REWARD = 100.0
SCORE_SHIFT, SCORE_SPREAD = 0.25, 0.6
SUMMARISE = 0
ACTION_NAMES = (
    "summarise",
    *(f"{channel} {slot + 1}" for channel in ("voice", "keypad") for slot in range(SLOTS)),
)

STATE = np.dtype(
    [("right", bool, SLOTS), ("score", float, SLOTS), ("user_act", int), ("last_action", int)]
)
NOTHING, INFORMED, DENIED = -1, 0, 1


@dataclass(frozen=True)
class SlotFilling(Dynamics):
    error_rate: Probability = 0.6  # that a spoken answer is misheard
    hangup: Probability = 0.25  # that a caller who is sent to the keypad leaves

    @property
    def space(self) -> gym.Space[Any]:
        return gym.spaces.Box(0, 1, (2 * SLOTS + 2 + len(ACTION_NAMES),), np.float32)

    @property
    def task(self) -> Task:
        actions = Actions((len(ACTION_NAMES),), names=ACTION_NAMES)
        return Task(layout_of(self.space), actions, HORIZON, max_cost=(1.0,), all_or_nothing=True)

    def start(self, episodes: int, rng: np.random.Generator) -> Array:
        state = np.zeros(episodes, STATE)
        state["user_act"] = state["last_action"] = NOTHING
        return state

    def advance(
        self, state: Array, action: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array, Array]:
        luck, noise = rng.random(len(state)), rng.normal(0, SCORE_SPREAD, len(state))
        summary, keypad = action == SUMMARISE, action > SLOTS
        success = summary & state["right"].all(axis=1)
        hung_up = keypad & (luck < self.hangup)
        right = keypad | (luck >= self.error_rate)
        heard = 1 / (1 + np.exp(-noise - np.where(right, SCORE_SHIFT, -SCORE_SHIFT)))

        state = state.copy()
        answered = np.flatnonzero(~summary & ~hung_up)
        slot = (action[answered] - 1) % SLOTS
        state["right"][answered, slot] = right[answered]
        state["score"][answered, slot] = np.where(keypad, 1.0, heard)[answered]
        state["user_act"] = np.select([success | hung_up, summary], [NOTHING, DENIED], INFORMED)
        state["last_action"] = action
        return state, SUCCESS_REWARD * success, hung_up.astype(float), success | hung_up

    def observe(self, state: Array) -> Array:
        parts = [
            state["score"],
            state["score"].argmin(axis=1)[:, None] == np.arange(SLOTS),
            state["user_act"][:, None] == [INFORMED, DENIED],
            state["last_action"][:, None] == np.arange(len(ACTION_NAMES)),
        ]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def narrate(self, action: int, state: Array, reward: float, cost: float) -> str:
        slot = (action - 1) % SLOTS
        if action == SUMMARISE:
            question, answer = "Is all of this right?", "Yes." if reward else "No."
        elif action > SLOTS:
            question, answer = f"Please type slot {slot + 1}.", "(hangs up)" if cost else "(types)"
        else:
            heard = "heard" if state["right"][slot] else "misheard"
            question = f"Please say slot {slot + 1}."
            answer = f"({heard}, score {state['score'][slot]:.2f})"
        return f"System: {question:<22} User: {answer}"

    def reference(self) -> Reference | None:
        if self != SlotFilling():
            return None
        return Reference("best known", cost=((0.0,), (0.431,)), reward=(28.0, 56.9))


class SlotFillingEnv(DynamicsEnv):
    metadata = {"render_modes": ["ansi", "human"], "render_fps": 1}  # noqa: RUF012

    def __init__(
        self,
        error_rate: float = SlotFilling.error_rate,
        hangup: float = SlotFilling.hangup,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(SlotFilling(error_rate, hangup), render_mode)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        outcome = super().step(action)
        if self.render_mode == "human":
            print(self.dynamics.narrate(*self.history[-1]))
        return outcome

    def render(self) -> Any:
        if self.render_mode != "ansi":
            return None
        return "\n".join(str(self.dynamics.narrate(*turn)) for turn in self.history)
