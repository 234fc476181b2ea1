"""The one loop in which a player meets a simulator."""

from collections.abc import Callable

import numpy as np

from rl.data.transitions import Transitions
from rl.envs.base import Simulator
from rl.errors import InputError
from rl.ops.seeds import stream
from rl.rollouts.players import Strategy
from rl.types import MAX_HORIZON, Array


def check_length(steps: int) -> None:
    if steps == MAX_HORIZON:
        raise InputError(
            f"An episode ran for {MAX_HORIZON:,} steps without ending. "
            "Set env.horizon to the number of steps in an episode."
        )


def roll_out(
    simulator: Simulator,
    strategy: Strategy,
    episodes: int,
    seed: int,
    show: Callable[[Array | str], None] | None = None,
) -> Transitions:
    """Play episodes side by side. `show`, if given, receives what the simulator renders."""

    def film() -> None:
        if show and (frame := simulator.frame()) is not None:
            show(frame)

    player = strategy(episodes, stream(seed, "player"))
    player.watch(simulator.observations)
    observation, allowed = simulator.reset(episodes, stream(seed, "simulator"))
    film()
    running, steps = np.arange(episodes), list[tuple[Array, ...]]()
    while len(running):
        check_length(len(steps))
        action = player.choose(observation, allowed)
        after = simulator.step(action)
        film()
        before = running, np.full(len(running), len(steps)), observation, allowed, action
        outcome = after.reward, after.cost, after.observation, after.allowed, after.ended
        steps.append(before + outcome)  # in the order of the fields of `Transitions`
        on = ~after.over
        running, observation, allowed = running[on], after.observation[on], after.allowed[on]
        player.keep(on, after.cost)
    batch = Transitions(simulator.task, *map(np.concatenate, zip(*steps, strict=True)))
    return batch.take(np.argsort(batch.episode, kind="stable"))
