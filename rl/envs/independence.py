"""Whether an environment's episodes leave each other alone, as every bound assumes.

It plays the same seeds and actions one episode at a time and then side by side, and compares.
"""

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import zip_longest
from typing import Any, Literal

import numpy as np

from rl.data.task import Task
from rl.envs.gym_instance import Instance
from rl.errors import InputError
from rl.types import Array

Independence = Literal["independent", "shares state", "remembers", "unknown"]
Look = Callable[[list[Instance], Any], tuple[Array, Array]]
Trace = list[tuple[Any, ...]]

# The trial is brief, since a simulator's steps may be dear.
SIDE_BY_SIDE, LEAST_STEPS, LONGEST = 3, 90, 200


def independence(task: Task, new: Callable[[], Instance], look: Look) -> Independence:
    def play(instances: list[Instance], first: int) -> list[Trace]:
        episodes = [_episode(task, each, first + i, look) for i, each in enumerate(instances)]
        traces: list[Trace] = [[] for _ in episodes]
        for steps in zip_longest(*episodes):
            for trace, step in zip(traces, steps, strict=True):
                trace += [step] if step else []
        return traces

    def alone(instance: Instance) -> list[Trace]:
        traces: list[Trace] = []
        while len(traces) % SIDE_BY_SIDE or sum(len(t) - 1 for t in traces) < LEAST_STEPS:
            traces += play([instance], len(traces))
        return traces

    def twice() -> tuple[list[Trace], list[Trace]]:
        with _opened(new, 1) as (instance,):
            return alone(instance), alone(instance)

    with _global_generators_kept():
        first, second = twice()
        if first != second:
            return "remembers" if twice() == (first, second) else "unknown"
        # It worked alone, so a failure here comes from the company.
        with suppress(InputError), _opened(new, SIDE_BY_SIDE) as instances:
            seeds = range(0, len(first), SIDE_BY_SIDE)
            if [trace for seed in seeds for trace in play(instances, seed)] == first:
                return "independent"
    return "shares state"


def _episode(task: Task, instance: Instance, seed: int, look: Look) -> Iterator[tuple[Any, ...]]:
    """Drawing from the global generators disturbs nobody, so each call finds them seeded."""
    rng = np.random.default_rng(seed)
    _seed_global_generators(rng)
    instance.reset(seed)
    rows, allowed = look([instance], [False])
    yield (rows.tobytes(),)
    for _ in range(min(task.horizon or LONGEST, LONGEST)):
        (action,) = task.actions.decode(task.actions.at_random(allowed, rng))
        _seed_global_generators(rng)
        outcome = instance.step(action if action.ndim else action.item())
        rows, allowed = look([instance], [over := any(outcome[2:])])
        yield (rows.tobytes(), *outcome)
        if over:
            return


def _seed_global_generators(rng: np.random.Generator) -> None:
    random.seed(seed := int(rng.integers(2**32)))
    np.random.seed(seed)


@contextmanager
def _global_generators_kept() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def _opened(new: Callable[[], Instance], count: int) -> Iterator[list[Instance]]:
    with ExitStack() as stack:
        yield [stack.enter_context(closing(new())) for _ in range(count)]
