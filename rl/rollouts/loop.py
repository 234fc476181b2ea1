"""The one loop in which a player meets a simulator."""

from collections.abc import Callable

import numpy as np

from rl.data.transitions import Transitions
from rl.envs.base import Simulator, check_length
from rl.ops.seeds import stream
from rl.rollouts.players import Strategy
from rl.types import Array


def roll_out(
    simulator: Simulator,
    strategy: Strategy,
    episodes: int,
    seed: int,
    show: Callable[[Array | str], None] | None = None,
) -> Transitions:
    """Play episodes side by side. `show`, if given, receives what the simulator renders."""

    def render() -> None:
        if show and (frame := simulator.frame()) is not None:
            show(frame)

    player = strategy(episodes, stream(seed, "player"))
    player.watch(simulator)
    observation, allowed = simulator.reset(episodes, stream(seed, "simulator"))
    render()
    running = np.arange(episodes)
    steps: list[tuple[Array, ...]] = []
    while len(running):
        check_length(len(steps))
        action = player.choose(observation, allowed)
        after = simulator.step(action)
        render()
        before = running, np.full(len(running), len(steps)), observation, allowed, action
        outcome = after.reward, after.cost, after.observation, after.allowed, after.ended
        steps.append(before + outcome)  # in the order of the fields of `Transitions`
        goes_on = ~after.over
        running = running[goes_on]
        observation = after.observation[goes_on]
        allowed = after.allowed[goes_on]
        player.keep(goes_on, after.cost)
    batch = Transitions(simulator.task, *map(np.concatenate, zip(*steps, strict=True)))
    return batch.take(np.argsort(batch.episode, kind="stable"))
