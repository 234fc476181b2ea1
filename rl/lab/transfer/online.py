"""Transfer while an agent trains: which source to use, and how much weight to give it."""

from collections.abc import Mapping

import numpy as np

from rl.data.files import nested, under
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.errors import InputError
from rl.lab.transfer.gate import Gate
from rl.lab.transfer.selection import SourceLibrary, choice_points
from rl.models.features import Scaler
from rl.models.joining import rescaled
from rl.models.network import Network
from rl.types import Array, Columns


class OnlineTransfer:
    def __init__(self, library: SourceLibrary, task: Task, steps: int, discount: float) -> None:
        if task.layout.images or not task.horizon:
            raise InputError(
                "dqn transfers only between tasks with a known horizon and no images. Set "
                "env.horizon, or describe images with env.features."
            )
        self._library, self._discount, self._choose_at = library, discount, choice_points(steps)
        self.gate = Gate()
        self.errors: list[Array] = []  # for each choice so far, every source's error

    def sources_turn(self, steps: int) -> bool:
        """Whether the source plays the episode that follows so many steps."""
        return bool(self.errors) and self.gate.sources_turn(steps)

    def choose(self, seen: Transitions, steps: int) -> bool:
        """Make any choices that are due after so many steps, and say whether there were some."""
        due = [count for count in self._choose_at[len(self.errors) :] if count <= steps]
        for count in due:
            self.errors.append(self._library.errors(seen.take(np.s_[:count]), self._discount))
            if len({self._library.choice(each) for each in self.errors[-2:]}) > 1:
                self.gate.forget_source()
        return bool(due)

    def network(self, choices: int, scaler: Scaler) -> Network:
        """The Q-network of the source that so many choices led to, on the agent's inputs."""
        source = self._library.families[self._library.choice(self.errors[choices - 1])]
        return rescaled(source.q_functions[0].network, source.features.scaler, scaler)

    def table(self) -> Columns:
        """A row for each choice and source."""
        return self._library.table(list(zip(self._choose_at, self.errors, strict=True)))

    def state(self) -> dict[str, Array]:
        return nested("gate", self.gate.state()) | {"errors": np.array(self.errors)}

    def restore(self, state: Mapping[str, Array]) -> None:
        self.gate.restore(under("gate", state))
        self.errors = list(state["errors"])
