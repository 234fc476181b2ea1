"""The random generators that a user's code keeps, whichever library they come from."""

import random
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np


def is_generator(value: Any) -> bool:
    if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
        return not isinstance(value, random.SystemRandom)
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Generator)


def generator_state(generator: Any) -> Any:
    """A value that is equal for two generators if they will draw alike."""
    if isinstance(generator, np.random.Generator):
        state: Any = generator.bit_generator.state["state"]
        return [np.asarray(part).tolist() for part in state.values()]
    if isinstance(generator, np.random.RandomState):
        state = generator.get_state(legacy=False)["state"]
        return [np.asarray(part).tolist() for part in state.values()]
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.get_state().numpy().tobytes()


def reseed(generators: Iterable[Any], seed: int) -> None:
    """Give each a stream that differs from the others', and from that of `reset(seed=seed)`."""
    for i, generator in enumerate(generators, 1):
        mixed = (i << 32) + seed
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(mixed).state
        elif isinstance(generator, np.random.RandomState):
            generator.seed([i, seed])
        elif isinstance(generator, random.Random):
            generator.seed(mixed)
        else:
            generator.manual_seed(hash((i, seed)) % 2**63)


def seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
