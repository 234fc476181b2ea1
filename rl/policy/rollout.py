"""The one loop in which a player meets a simulator."""

from collections.abc import Callable

import numpy as np

from rl.data.transitions import Transitions
from rl.envs.base import Simulator
from rl.errors import InputError
from rl.ops.seeds import stream
from rl.policy.players import Strategy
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
    observation, allowed = simulator.reset(episodes, stream(seed, "simulator"))
    film()
    running, steps = np.arange(episodes), list[dict[str, Array]]()
    while len(running):
        check_length(len(steps))
        action = player.choose(observation, allowed)
        after = simulator.step(action)
        film()
        steps.append(
            {
                "episode": running,
                "step": np.full(len(running), len(steps)),
                "observation": observation,
                "allowed": allowed,
                "action": action,
                "reward": after.reward,
                "cost": after.cost,
                "next_observation": after.observation,
                "next_allowed": after.allowed,
                "ended": after.ended,
            }
        )
        on = ~after.over
        running, observation, allowed = running[on], after.observation[on], after.allowed[on]
        player.keep(on, after.cost)
    columns = {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
    by_episode = np.argsort(columns["episode"], kind="stable")
    return Transitions(simulator.task, **columns).take(by_episode)
