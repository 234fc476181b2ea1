"""Whether a user's simulator calls for a learner that interacts, in place of `auto`'s pool.

The pool explores and then learns from a batch, which needs few steps, and finds rare rewards. Its
fitted values blur over long episodes, where `mppo` does better if steps are cheap.
"""

from collections.abc import Mapping, Sequence
from time import monotonic
from typing import Any

import numpy as np

from rl.data.transitions import Transitions
from rl.envs.base import Simulator
from rl.learners.base import LearnerSettings
from rl.learners.declarations import needs_of, needs_where
from rl.learners.online.mppo.learner import Mppo
from rl.planning.config.validation import keys_of
from rl.policy.players import at_random
from rl.policy.rollout import roll_out

# These were set by hand on the tasks of benchmarks/long_episodes.py and on Gymnasium's own.
LONG_EPISODE, TRIAL_EPISODES, LEAST_MAX_STEPS = 64, 6, 1_000_000
SLOW_STEP = 1e-3  # seconds, at which a million steps take a quarter of an hour
SELDOM_REPEAT = 0.8  # the share of the trial's observations that are distinct


def stand_in_for(
    learner: type[LearnerSettings],
    simulator: Simulator,
    config: Mapping[str, Any],
    keys: Sequence[str],
) -> str | None:
    """`keys` are those that the user set. One that only the pool takes keeps the pool."""
    collect, risk = (config.get(name) or {} for name in ("collect", "risk"))
    logs = collect.get("logs") or collect.get("policy")
    limit = isinstance(risk, Mapping) and risk.get("limit") is not None
    needs = needs_of(simulator.task) | needs_where(LOGS=logs, SIMULATOR=not logs, LIMIT=limit)
    own = {*keys_of(Mppo, "learner."), "learner"}
    of_the_pool = ("learner", "collect", "variants", "transfer", "autoencoder", "features")
    is_kept = any(key.partition(".")[0] in of_the_pool and key not in own for key in keys)
    cap = config.get("max_steps")
    is_kept |= isinstance(cap, int | float) and cap < LEAST_MAX_STEPS
    return learner.stand_in(needs, lambda: not is_kept and _suits_on_policy(simulator))


def _suits_on_policy(simulator: Simulator) -> bool:
    """Whether random episodes are long and quick, seldom repeat a state, and differ in reward."""
    task, trials = simulator.task, list[Transitions]()
    if not task.layout.measured or (task.horizon or LONG_EPISODE) < LONG_EPISODE:
        return False
    for seed in range(TRIAL_EPISODES):
        began = monotonic()
        trials.append(roll_out(simulator, at_random(task.actions), 1, seed))
        if seed and monotonic() - began > SLOW_STEP * len(trials[-1]) + 0.05:
            return False
    rows = np.vstack([each.observation for each in trials])
    is_long = len(rows) >= LONG_EPISODE * TRIAL_EPISODES
    is_varied = len(np.unique(rows, axis=0)) >= SELDOM_REPEAT * len(rows)
    return (
        is_long and is_varied and len({each.reward.sum() for each in trials}) > TRIAL_EPISODES / 2
    )
